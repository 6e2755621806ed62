// Reads the data, and redraws everything for the turns that the search and the outcome select.

const { about, rows: allTurns, phases, transcripts } = JSON.parse(find("#data").textContent);
allTurns.forEach((turn, n) => Object.assign(turn, { phases: phases[n], steps: transcripts[n] }));

const [searchBox, outcomeBox] = [find("#search"), find("#outcome")];
let [matching, currentQuery] = [allTurns, parseQuery("")];

const openPanel = transcriptPanel();
const drawList = turnList((turn, among) => openPanel(turn, among, currentQuery));
const drawTimeline = timeline((turn) =>
  openPanel(turn, matching.filter(({ sid }) => sid === turn.sid), currentQuery),
);

function outcomeChoices() {
  const named = [...new Set(known(allTurns, "outcome"))].sort();
  const choices = named.map((name) => [name, (turn) => turn.outcome === name]);
  return [
    ["Any outcome", () => true],
    ["Not complete", (turn) => turn.outcome !== "complete"],
    ["Retried", (turn) => turn.retries],
    ...choices,
  ];
}
const OUTCOME_CHOICES = outcomeChoices();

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
  const sentence = (note) => `${note[0].toUpperCase()}${note.slice(1)}.`;
  const withCode = (text) => text.split("`").map((part, n) => (n % 2 ? make("code", part) : part));
  fill(find("#left-out ul"), about.leftOut.map((note) => make("li", withCode(sentence(note)))));
  find("#left-out").hidden = !about.leftOut.length;
  fill(find("#stall-label"), `Stall ≥ ${duration(about.stallMs)}`);
  const option = ([name, admits], n) =>
    make("option", name, n > 0 && ` (${count(allTurns.filter(admits).length)})`);
  fill(outcomeBox, OUTCOME_CHOICES.map(option));
  find("#controls").hidden = !allTurns.length;
}

function whyEmpty() {
  if (allTurns.length) return "No turn matches the search.";
  return about.filters.length ? "No turn matches the filters." : "The log has no turns yet.";
}

function drawResults() {
  currentQuery = parseQuery(searchBox.value);
  const [, admits] = OUTCOME_CHOICES[outcomeBox.selectedIndex];
  matching = allTurns.filter((turn) => admits(turn) && (!currentQuery.any || isMatch(turn, currentQuery)));
  const isNarrowed = currentQuery.any || outcomeBox.selectedIndex > 0;
  fill(find("#matches"), isNarrowed && `${count(matching.length)} of ${counted(allTurns.length, "turn")}`);
  fill(find("#empty"), whyEmpty()).hidden = matching.length > 0;
  find("#results").hidden = !matching.length;
  if (!matching.length) return;
  // Whoever searches wants the list in view, so the timeline moves below it.
  find("#results").append(find(currentQuery.any ? "#timeline" : "#turns"));
  drawTotals(matching);
  drawCharts(matching, about.hasPrices);
  drawTimeline(matching);
  drawList(matching, currentQuery);
}

// Keys that arrive during a redraw share the next one.
let pendingDraw;
searchBox.oninput = outcomeBox.onchange = () => {
  cancelAnimationFrame(pendingDraw);
  pendingDraw = requestAnimationFrame(drawResults);
};
searchBox.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  cancelAnimationFrame(pendingDraw);
  drawResults();
  find("#turns tbody button")?.focus();
};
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

drawFrame();
drawResults();
