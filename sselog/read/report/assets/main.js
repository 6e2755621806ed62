// Reads the data, and draws the view that the address names.

const { about, rows: allTurns, pieces, ...perTurn } = JSON.parse(find("#data").textContent);
allTurns.forEach((turn, n) => {
  Object.assign(turn, { phases: perTurn.phases[n], steps: perTurn.transcripts[n], calls: perTurn.calls[n] });
  Object.assign(turn, { tags: new Map(perTurn.tags[n]), note: unpricedNote([turn]) });
});
for (const session of Map.groupBy(allTurns, (turn) => turn.sid).values()) {
  session.forEach((turn, place) => Object.assign(turn, { session, place }));
}
const turnsByAddress = byAddress(allTurns);

const [searchBox, outcomeBox] = [find("#search"), find("#outcome")];
let [view, matching, query] = [null, allTurns, null];

/** Changes the view. With `replace`, Back skips the view that it had. */
function go(changes, { replace = false } = {}) {
  const before = addressOf(view);
  draw({ ...view, ...changes });
  // A tag's button is gone once it is used, and the keyboard needs a place to go on from.
  if (changes.tags && document.activeElement !== find("#tag")) find("#controls").focus({ preventScroll: true });
  if (addressOf(view) !== before) history[replace ? "replaceState" : "pushState"](null, "", addressOf(view));
}

function narrowTo(tag) {
  go({ tags: [...view.tags.filter(([key]) => key !== tag[0]), tag], page: "", turn: "" });
}

const drawPanel = transcriptPanel(go, { pieces, narrowTo });
const drawList = turnList(go);
const drawTags = tagControls(allTurns, go, narrowTo);
const drawTimeline = timeline((turn) => go({ turn: turn.address }), about.filters.length > 0);

const OUTCOME_CHOICES = new Map([
  ["", ["Any outcome", () => true]],
  ["incomplete", ["Not complete", isIncomplete]],
  ["retried", ["Retried", (turn) => turn.retries]],
  ...[...new Set(known(allTurns, "outcome"))].sort().map((name) => [name, [name, (turn) => turn.outcome === name]]),
]);

function period() {
  if (!allTurns.length) return null;
  const [first, last] = [allTurns[0].time, allTurns.at(-1).time];
  const end = dayOf(first) === dayOf(last) ? clockOf(last) : momentOf(last);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return `${momentOf(first)}${end === clockOf(first) ? "" : ` to ${end}`}, ${zone}`;
}

function drawFrame() {
  document.title = `${about.source} · sselog report`;
  fill(find("#source"), about.source);
  fill(find("#period"), period(), about.filters.map((filter) => make("code", filter)));
  fill(find("#stall-label"), `Stall ≥ ${duration(about.stallMs)}`);
  const choice = ([value, [name, admits]]) =>
    option(value, [name, value && ` (${count(allTurns.filter(admits).length)})`]);
  fill(outcomeBox, [...OUTCOME_CHOICES].map(choice));
  find("#controls").hidden = !allTurns.length;
}

/** The note on the cost is about all the turns. Where fewer are shown, their total has its own. */
function drawNotes() {
  const notes = about.leftOut.filter((note) => note !== about.unpriced || matching.length === allTurns.length);
  if (view.turn && !turnsByAddress.has(view.turn)) notes.push("the address names a turn that this page does not hold");
  const sentence = (note) => `${note[0].toUpperCase()}${note.slice(1)}.`;
  const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? make("code", part) : part));
  fill(find("#left-out ul"), notes.map((note) => make("li", withCode(sentence(note)))));
  find("#left-out").hidden = !notes.length;
}

function whyEmpty() {
  if (allTurns.length) return "No turn matches the search.";
  return about.filters.length ? "No turn matches the filters." : "The log has no turns yet.";
}

function drawResults() {
  query = parseQuery(view.q);
  const [, admits] = OUTCOME_CHOICES.get(view.outcome);
  matching = allTurns.filter(
    (turn) => admits(turn) && hasTags(turn, view.tags) && (!query.any || isMatch(turn, query)),
  );
  const isNarrowed = query.any || view.outcome || view.tags.length;
  fill(find("#matches"), isNarrowed && `${count(matching.length)} of ${counted(allTurns.length, "turn")}`);
  fill(find("#empty"), whyEmpty()).hidden = matching.length > 0;
  find("#results").hidden = !matching.length;
  if (!matching.length) return;
  // Whoever searches wants the list in view, so the timeline moves below it.
  find("#results").append(find(query.any ? "#timeline" : "#turns"));
  drawTotals(matching);
  drawCharts(matching, about.hasPrices);
  drawTimeline(matching);
}

/** Redraws only what differs, so that the rest keeps its focus and its place. */
function draw(wanted) {
  const before = view;
  view = OUTCOME_CHOICES.has(wanted.outcome) ? wanted : { ...wanted, outcome: "" };
  const differs = (...keys) => keys.some((key) => JSON.stringify(view[key]) !== JSON.stringify(before?.[key]));
  const filters = ["q", "outcome", "tags"];
  if (differs("q") && searchBox.value !== view.q) searchBox.value = view.q;
  outcomeBox.value = view.outcome;
  if (differs(...filters)) drawResults();
  if (differs(...filters, "by", "groups")) drawTags(matching, view);
  if (differs(...filters, "sort", "page")) drawList(matching, view, query);
  if (differs("turn", "q")) drawPanel(turnsByAddress.get(view.turn), query);
  drawNotes();
}

// Keys that arrive during a redraw share the next one, and all of one search is one step back.
let [pendingSearch, isTyping] = [0, false];
function search() {
  cancelAnimationFrame(pendingSearch);
  if (searchBox.value === view.q) return;
  go({ q: searchBox.value, page: "" }, { replace: isTyping });
  isTyping = true;
}
searchBox.oninput = () => {
  cancelAnimationFrame(pendingSearch);
  pendingSearch = requestAnimationFrame(search);
};
searchBox.onblur = () => {
  search();
  isTyping = false;
};
searchBox.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  search();
  find("#turns tbody button")?.focus();
};
outcomeBox.onchange = () => go({ outcome: outcomeBox.value, page: "" });
addEventListener("popstate", () => {
  isTyping = false;
  draw(viewInAddress());
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || find("#transcript").open) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
});

find("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
};

// The lists' headings stay in view below the controls, whose height depends on what they hold.
new ResizeObserver(([{ target }]) =>
  styled(document.documentElement, { controls: `${target.offsetHeight}px` }),
).observe(find("#controls"));

drawFrame();
draw(viewInAddress());
