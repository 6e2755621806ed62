// Building blocks. Text enters the page only through `fill`, and only as text nodes.

const find = (selector) => document.querySelector(selector);

// Control characters, and those that reorder text unseen.
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function spelledOut(text) {
  const spell = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replaceAll("\r\n", "\n").replace(UNSEEN, spell);
}

/** Replaces a node's children with these nodes and texts. Lists are flattened, blanks skipped. */
function fill(node, ...children) {
  const shown = children.flat(Infinity).filter(Boolean);
  node.replaceChildren();
  for (const child of shown) node.append(child instanceof Node ? child : spelledOut(child));
  return node;
}

/** `make("p.quiet", "text")` */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children);
}

function button(selector, onclick, ...children) {
  return Object.assign(make("button" + selector, children), { type: "button", onclick });
}

/** Sets custom properties, which the policy allows where it forbids a style attribute. */
function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

const option = (value, text) => Object.assign(make("option", text), { value });

const fact = (name, ...value) => make("div", make("dt", name), make("dd", value));

/** Shows a long list one page at a time, to stay quick. With `onPage`, the caller turns the pages. */
function pager(nav, size, draw, onPage) {
  let items = [];
  let start = 0;
  const label = make("span.quiet");
  const back = button("", () => step(-size), "←");
  const forward = button("", () => step(size), "→");
  back.ariaLabel = "Previous page";
  forward.ariaLabel = "Next page";
  fill(nav, label, back, forward);

  function step(by) {
    const wanted = start + by;
    if (wanted < 0 || wanted >= items.length) return;
    if (onPage) onPage(wanted / size + 1);
    else turnTo(wanted);
    const section = nav.closest("section");
    if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
  }

  function turnTo(wanted) {
    start = wanted;
    const end = Math.min(start + size, items.length);
    const [from, to, all] = [start + 1, end, items.length].map((n) => n.toLocaleString("en"));
    fill(label, `${from}–${to} of ${all}`);
    // Not `disabled`, which would drop the keyboard's focus.
    back.ariaDisabled = start === 0;
    forward.ariaDisabled = end === items.length;
    nav.hidden = items.length <= size;
    draw(items.slice(start, end));
  }

  return (given, page) => {
    items = given;
    const wanted = (page - 1) * size;
    turnTo(Number.isInteger(page) && items[wanted] ? wanted : 0);
  };
}

/** Makes the buttons in a container one tab stop, with the arrow keys to move between them. */
function arrowKeys(container, selector) {
  const all = () => [...container.querySelectorAll(selector)];
  const rest = (on) => all().forEach((each, n) => (each.tabIndex = (on ? each === on : !n) ? 0 : -1));
  container.addEventListener("focusin", ({ target }) => target.matches(selector) && rest(target));
  container.addEventListener("keydown", (event) => {
    const buttons = all();
    const at = buttons.indexOf(event.target);
    const to = { Home: 0, End: buttons.length - 1 }[event.key] ?? at + arrowStep(event);
    if (at < 0 || to === at || !buttons[to]) return;
    event.preventDefault();
    buttons[to].focus();
  });
  return () => rest(null);
}

function arrowStep(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return 0;
  return { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key] ?? 0;
}
