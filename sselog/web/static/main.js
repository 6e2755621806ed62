// Draws the view that the address names, and again when the turns change.

import { addressOf, viewInAddress } from "./address.js";
import { drawCharts } from "./charts.js";
import { bringIntoView, fill, find, isPastFirstPage, make, styled, untilClickIsOver, withCode } from "./dom.js";
import { embeddedSource } from "./embedded.js";
import { clockOf, count, counted, dayOf, duration, momentOf } from "./figures.js";
import { filtersIn, isGrouping, passing } from "./filters.js";
import { groupTable } from "./groups.js";
import { turnList } from "./list.js";
import { livePanel } from "./live.js";
import { menus } from "./menus.js";
import { patternFor, tagIn, turnsFound } from "./search.js";
import { servedSource } from "./served.js";
import { drawTotals } from "./summary.js";
import { timeline } from "./timeline.js";
import { transcriptPanel } from "./transcript.js";
import { addressOfTurn, allTurns, turnNamed, turnWithKey } from "./turns.js";
import { whyPanel } from "./why.js";

const TYPING_PAUSE_MS = 150;
const CATCH_UP_MS = 500;

const data = JSON.parse(find("#data").textContent);
const { about } = data;
const searchBox = find("#search");

let view = viewInAddress();
let matching = []; // the turns that the search and the filters leave
let listed = []; // those in the list, which lags behind while it is being read
let latestNews = null; // what the source said about the turns last
let searched = null; // the text whose matches are shown
const waiting = new Map(); // how to draw each section that lags behind

const openTurn = (turn) => go({ turn: addressOfTurn(turn) });
const live = livePanel(about, { open: openTurn, onChange: showWhatIsRunning });
const source = data.rows ? embeddedSource(data) : servedSource(about, live.take);
const notes = { query: null, matches: null, cacheMisses: new Set(), isRunning: live.isRunning };

const drawList = turnList(go, notes);
const drawMenus = menus(go);
const drawGroups = groupTable(go);
const drawTimeline = timeline(source, openTurn, about.filters.length > 0);
const drawPanel = transcriptPanel(go, source, live.isRunning);
const why = whyPanel(source, about, {
  open: openTurn,
  async onCacheMisses(turns) {
    notes.cacheMisses = turns;
    await untilClickIsOver();
    redrawListInPlace();
  },
});

/** Changes the view. With `replace`, Back skips the view that it had. */
function go(changes, { replace = false } = {}) {
  const [before, next] = [addressOf(view), addressOf({ ...view, ...changes })];
  if (next !== before) history[replace ? "replaceState" : "pushState"](null, "", next);
  draw(viewInAddress());
  // A filter's button is gone once it is used, and the keyboard needs a place to go on from.
  const isByButton = Object.keys(changes).some(isGrouping) && document.activeElement !== find("#filter");
  if (isByButton) find("#controls").focus({ preventScroll: true });
}

/** Redraws only what differs, so that the rest keeps its focus and its place. */
function draw(wanted) {
  const before = view;
  view = wanted;
  const differs = (...keys) => keys.some((key) => view[key] !== before[key]);
  const hasOtherFilters = String(filtersIn(view)) !== String(filtersIn(before));
  if (differs("q")) search();
  else if (hasOtherFilters || differs("by")) drawResults();
  else if (differs("groups")) drawGroups(matching, view);
  else if (differs("sort", "page")) drawWholeList();
  if (differs("turn")) drawPanel(turnNamed(view.turn), notes.query);
  if (differs("by", "groups")) bringIntoView(find("#results"));
  else if (hasOtherFilters || differs("q", "sort")) bringIntoView(find("#turns"));
  drawNotes();
}

/**
 * Runs the view's search, and draws its results.
 * `isUpdate` means that the log has changed, and not the view. After `mayBeErased`, no old text stays.
 */
async function search({ isUpdate = false, mayBeErased = false } = {}) {
  const text = view.q ?? "";
  if (!isUpdate && searchBox.value.trim() !== text) searchBox.value = text;
  if (text && !isUpdate) fill(find("#matches"), "Searching…");
  let matches;
  try {
    matches = text ? await turnsFound(source, text) : null;
  } catch (error) {
    if (text === (view.q ?? "")) fill(find("#matches"), `The search failed. ${error.message}`);
    return;
  }
  if (text && isUpdate) await untilClickIsOver();
  if (text === (view.q ?? "")) {
    Object.assign(notes, { matches, query: tagIn(text) ? null : patternFor(text) });
    drawResults({ isUpdate: isUpdate && text === searched, mayBeErased });
    searched = text;
  }
  drawPanel(turnNamed(view.turn), notes.query, { mayBeErased });
  drawNotes();
}

function drawResults({ isUpdate = false, mayBeErased = false } = {}) {
  const found = notes.matches ? allTurns.filter((turn) => notes.matches.has(turn)) : allTurns;
  const filters = filtersIn(view);
  matching = passing(found, filters);
  const isNarrowed = notes.matches || filters.length;
  const share = isNarrowed && `${count(matching.length)} of ${counted(allTurns.length, "turn")}`;
  fill(find("#matches"), latestNews.isPartial ? "Reading older turns…" : share);
  fill(find("#period"), periodOfTheLog(), about.filters.map((filter) => make("code", filter)));
  fill(find("#empty"), whyEmpty()).hidden = matching.length > 0;
  find("#controls").hidden = !allTurns.length;
  document.body.classList.toggle("has-turns", matching.length > 0);
  if (!(isUpdate && document.activeElement.matches("select"))) drawMenus(view, found);

  const mayWait = isUpdate && !latestNews.wasPartial && listed.length > 0;
  if (mayWait && isBeingRead(find("#turns"))) redrawListInPlace({ mayBeErased });
  else drawWholeList();
  waiting.clear();
  if (!matching.length) return;
  drawTotals(matching, go);
  waiting.set(find("#groups"), () => drawGroups(matching, view));
  waiting.set(find("#charts"), () => drawCharts(matching, view, about.hasPrices, go));
  waiting.set(find("#timeline"), () => drawTimeline(matching));
  if (!latestNews.isPartial) waiting.set(find("#why"), () => why.findIn(matching));
  catchUp({ atOnce: !mayWait || mayBeErased });
}

/** Draws the sections that wait, each as soon as the reader has left it. */
let nextCatchUp = 0;
function catchUp({ atOnce = false } = {}) {
  clearTimeout(nextCatchUp);
  for (const [section, drawSection] of waiting) {
    const hasToWait = isBeingRead(section) || (section.id === "why" && why.isBusy());
    if (hasToWait && !atOnce) continue;
    waiting.delete(section);
    drawSection();
  }
  if (waiting.size) nextCatchUp = setTimeout(catchUp, CATCH_UP_MS);
}

function drawWholeList() {
  drawList((listed = matching), view);
  find("#newer").hidden = true;
}

/** Updates the list's figures. No row comes or moves until the reader asks, and only an erased one goes. */
function redrawListInPlace({ mayBeErased = false } = {}) {
  if (mayBeErased) listed = listed.filter((turn) => turnWithKey(turn.key) === turn);
  if (!listed.length) return drawWholeList();
  const shown = new Set(listed);
  if (mayBeErased || !holdsSelection(find("#turns"))) drawList(listed, view, { keepsOrder: true });
  const more = matching.filter((turn) => !shown.has(turn)).length;
  fill(find("#newer"), `Show ${counted(more, "new turn")}`).hidden = !more;
}

async function showWhatIsRunning() {
  await untilClickIsOver();
  if (searched === null) return;
  redrawListInPlace();
  drawPanel(turnNamed(view.turn), notes.query);
}

const holdsSelection = (section) => !getSelection().isCollapsed && section.contains(getSelection().anchorNode);

function isBeingRead(section) {
  const { top, bottom } = section.getBoundingClientRect();
  const isScrolledInto = scrollY > 0 && top < innerHeight / 2 && bottom > 0;
  const isInUse = section.matches(":hover, :has(:focus-visible)") || holdsSelection(section);
  return isScrolledInto || isInUse || isPastFirstPage(section) || find("#transcript").open;
}

function periodOfTheLog() {
  if (!allTurns.length) return null;
  const [first, last] = [allTurns[0].time, allTurns.at(-1).time];
  const end = dayOf(first) === dayOf(last) ? clockOf(last) : momentOf(last);
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return `${momentOf(first)}${end === clockOf(first) ? "" : ` to ${end}`}, ${zone}`;
}

function whyEmpty() {
  if (allTurns.length) return "No turn matches the search and the filters.";
  return about.filters.length ? "No turn matches the filters." : "The log has no turns yet.";
}

/** Draws the notes on what is left out. The one on the cost is only true while all turns are shown. */
function drawNotes() {
  const texts = latestNews.notes.filter((note) => note !== about.unpriced || matching.length === allTurns.length);
  const lacksTheTurn = view.turn && !latestNews.isPartial && !turnNamed(view.turn);
  if (lacksTheTurn) texts.push("the address names a turn that this page does not hold");
  const sentence = (note) => `${note[0].toUpperCase()}${note.slice(1).replace(/\.$/, "")}.`;
  fill(find("#left-out ul"), texts.map((note) => make("li", withCode(sentence(note)))));
  find("#left-out").hidden = !texts.length;
}

function onTurns(news) {
  const isFirst = !latestNews;
  latestNews = { ...news, wasPartial: latestNews?.isPartial };
  if (news.name) {
    // After a restart, the server may have another log.
    document.title = `${news.name} · sselog${source.isLive ? "" : " report"}`;
    fill(find("#source"), news.name);
  }
  return search({ isUpdate: !isFirst, mayBeErased: news.isAll && !latestNews.wasPartial });
}

// All of one search is one step back.
let [pendingSearch, isTyping] = [0, false];
function takeTypedText() {
  clearTimeout(pendingSearch);
  if (searchBox.value.trim() === (view.q ?? "")) return;
  go({ q: searchBox.value.trim(), page: "" }, { replace: isTyping });
  isTyping = true;
}
searchBox.oninput = () => {
  clearTimeout(pendingSearch);
  pendingSearch = setTimeout(takeTypedText, TYPING_PAUSE_MS);
};
searchBox.onblur = () => {
  takeTypedText();
  isTyping = false;
};
searchBox.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  takeTypedText();
  find("#turns tbody button")?.focus();
};
addEventListener("popstate", () => {
  isTyping = false;
  if (latestNews) draw(viewInAddress());
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || find("#transcript").open) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
});

find("#newer").onclick = () => {
  go({ page: "" });
  drawWholeList();
  bringIntoView(find("#turns"));
};
find("#theme").onclick = () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
};

// The lists' headings stay in view below the controls, whose height depends on what they hold.
new ResizeObserver(([{ target }]) =>
  styled(document.documentElement, { controls: `${target.offsetHeight}px` }),
).observe(find("#controls"));

fill(find("#source"), about.source);
fill(find("#stall-label"), `Stall ≥ ${duration(about.stallMs)}`);
find("#live").hidden = !source.isLive;
source.start(onTurns);
