// Building blocks. Text enters the page only through `fill`, and only as text nodes.

export const find = (selector) => document.querySelector(selector);

// Control characters, and those that reorder text unseen.
// eslint-disable-next-line no-control-regex
const UNSEEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function spelledOut(text) {
  const spell = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replaceAll("\r\n", "\n").replace(UNSEEN, spell);
}

/** Replaces a node's children with these nodes and texts. Lists are flattened, blanks skipped. */
export function fill(node, ...children) {
  const shown = children.flat(Infinity).filter(Boolean);
  node.replaceChildren();
  for (const child of shown) node.append(child instanceof Node ? child : spelledOut(child));
  return node;
}

/** `make("p.quiet", "text")` */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, children);
}

export function button(selector, onclick, ...children) {
  return Object.assign(make("button" + selector, children), { type: "button", onclick });
}

/** Sets custom properties, which the policy allows where it forbids a style attribute. */
export function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

export const option = (value, text) => Object.assign(make("option", text), { value });

export const fact = (name, ...value) => make("div", make("dt", name), make("dd", value));

/** Words between backticks become code. */
export const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? make("code", part) : part));

/** Scrolls back to the start of a section, if that is above the screen. */
export function bringIntoView(section) {
  const covered = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop) || 0;
  if (section.getBoundingClientRect().top < covered) section.scrollIntoView();
}

/** Redraws a container, and gives the focus to the control that takes the focused one's place. */
export function keepingFocus(container, redraw, controls = "button") {
  const at = [...container.querySelectorAll(controls)].indexOf(document.activeElement);
  redraw();
  container.querySelectorAll(controls)[at]?.focus({ preventScroll: true });
}

let [pointerIsUp, release] = [Promise.resolve(), null];
addEventListener("pointerdown", (event) => {
  const opensAMenu = event.button || event.target.closest("select");
  if (!opensAMenu && !release) pointerIsUp = new Promise((done) => (release = done));
});
// A move counts too, since a scroll bar may keep the release to itself.
for (const type of ["pointerup", "pointercancel", "pointermove"]) {
  addEventListener(type, ({ buttons }) => {
    if (buttons || !release) return;
    setTimeout(release); // after the click
    release = null;
  });
}

/** A click is lost if what was pressed is redrawn before it is released. */
export const untilClickIsOver = () => pointerIsUp;

/** Shows a long list one page at a time, to stay quick. With `onPage`, the caller turns the pages. */
export function pager(nav, size, draw, onPage) {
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
    bringIntoView(nav.closest("section"));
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

export const isPastFirstPage = (section) => section.querySelector(".pager button")?.ariaDisabled === "false";

/** Makes the buttons in a container one tab stop, with the arrow keys to move between them. */
export function arrowKeys(container, selector) {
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

export function arrowStep(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return 0;
  return { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key] ?? 0;
}
