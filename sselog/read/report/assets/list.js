// The table of turns.

const TURNS_PER_PAGE = 50;

// A column's key is its class and what it sorts by. Figures sort largest first.
const COLUMNS = [
  { key: "time", title: "Time", format: secondOf },
  { key: "sid", title: "Session", format: shortSid, isText: true },
  { key: "prompt", title: "Prompt", isText: true },
  { key: "model", title: "Model", format: orUnknown(String), isText: true },
  { key: "outcome", title: "Outcome", isText: true },
  { key: "first", title: "First", format: duration, hint: "Time to first token" },
  { key: "stall", title: "Gap", format: duration, hint: "The longest pause between two events" },
  { key: "took", title: "Took", format: duration },
  { key: "input", title: "In", format: count, hint: "Input tokens" },
  { key: "output", title: "Out", format: count, hint: "Output tokens" },
  { key: "cost", title: "Cost", format: dollars },
];

function cellOf(turn, { key, format }, query) {
  if (key === "prompt") {
    const found = excerpt(turn, query);
    const opener = button(".clip", null, highlighted(promptOf(turn), query));
    return [opener, found && make("p.clip.quiet", found)];
  }
  if (key === "cost" && turn.unpriced) {
    const text = dollars(turn.cost) + (turn.cost == null ? "" : "+");
    return Object.assign(make("span", text), { title: unpricedNote([turn]) });
  }
  if (key !== "outcome") return format(turn[key]);
  const retries = turn.retries && make("span.quiet", ` ↻${turn.retries}`);
  if (retries) retries.title = counted(turn.retries, "retry", "retries");
  return [outcomeBadge(turn.outcome), retries];
}

/** What is unknown comes last, in either direction. */
function sortedBy(turns, key, direction) {
  const compare = (a, b) =>
    a == null || b == null ? (a == null) - (b == null) : direction * ((a > b) - (a < b));
  return turns.toSorted((a, b) => compare(a[key], b[key]));
}

function turnList(open) {
  const body = find("#turns tbody");
  const resetFocus = arrowKeys(body, "button");
  let [turns, query, order] = [[], null, { key: "time", direction: -1 }];

  function row(turn) {
    const cells = COLUMNS.map((each) => make(`td.by-${each.key}`, cellOf(turn, each, query)));
    return Object.assign(make("tr", cells), { onclick: () => open(turn, turns) });
  }
  const show = pager(find("#turns .pager"), TURNS_PER_PAGE, (page) => {
    fill(body, page.map(row));
    resetFocus();
  });

  const headings = COLUMNS.map(({ key, title, hint = "", isText }) => {
    const sort = () => {
      order = { key, direction: order.key === key ? -order.direction : isText ? 1 : -1 };
      draw();
    };
    return Object.assign(make(`th.by-${key}`, button("", sort, title)), { scope: "col", title: hint });
  });
  fill(find("#turns thead tr"), headings);

  function draw() {
    const way = order.direction > 0 ? "ascending" : "descending";
    headings.forEach((th, n) => (th.ariaSort = COLUMNS[n].key === order.key ? way : null));
    show((turns = sortedBy(turns, order.key, order.direction)));
  }

  return (matching, newQuery) => {
    [turns, query] = [matching, newQuery];
    draw();
  };
}
