// Which turns a view shows, and the groups that they can be put in.

import { TAG_PREFIX } from "./address.js";
import { duration, isIncomplete, momentOf } from "./figures.js";

export const NONE = "(none)";

export const OUTCOME_CHOICES = new Map([
  ["incomplete", ["Not complete", isIncomplete]],
  ["retried", ["Retried", (turn) => turn.retries]],
  ["failed-tool", ["A tool failed", (turn) => turn.failedTools]],
  ["failed-agent", ["A sub-agent failed", (turn) => turn.failedAgents]],
]);
const FACTS_OF_A_TURN = { session: "sid", model: "model", project: "project" };
const RANGES = {
  time: (from, to) => `${momentOf(from)} to ${momentOf(to)}`,
  first: (from, to) => `${duration(from)} to ${duration(to)}`,
};

export const isGrouping = (name) => Object.hasOwn(FACTS_OF_A_TURN, name) || name.startsWith(TAG_PREFIX);
const isRange = (name) => Object.hasOwn(RANGES, name);
export const titleOfFilter = (name) => (name === "first" ? "first token" : name.replace(TAG_PREFIX, ""));
export const rangeText = (from, to) => `${from}_${to}`;
const rangeIn = (text) => text.split("_").map(Number);
export const wordsForFilter = (name, value) => (isRange(name) ? RANGES[name](...rangeIn(value)) : value);

function groupOf(turn, name) {
  const isTag = name.startsWith(TAG_PREFIX);
  return (isTag ? turn.tags.get(name.slice(TAG_PREFIX.length)) : turn[FACTS_OF_A_TURN[name]]) || NONE;
}

/** Returns a turn's parts for a grouping. One that called several models has a part for each. */
function partsOf(turn, name) {
  if (name !== "model" || !turn.byModel) return [turn];
  return turn.byModel.map((part) => ({ ...part, time: turn.time, sid: turn.sid }));
}

export const groupedBy = (turns, name) =>
  Map.groupBy(turns.flatMap((turn) => partsOf(turn, name)), (part) => groupOf(part, name));

export const outcomeTest = (name) => OUTCOME_CHOICES.get(name)?.[1] ?? ((turn) => turn.outcome === name);

function testFor(name, value) {
  if (name === "outcome") return outcomeTest(value);
  if (isGrouping(name)) return (turn) => partsOf(turn, name).some((part) => groupOf(part, name) === value);
  const [from, to] = rangeIn(value);
  return (turn) => turn[name] != null && from <= turn[name] && turn[name] < to;
}

/** Returns the view's filters, apart from its search, as pairs. */
export const filtersIn = (view) =>
  Object.entries(view).filter(([name, value]) => value && (name === "outcome" || isGrouping(name) || isRange(name)));

export function passing(turns, filters) {
  const tests = filters.map((filter) => testFor(...filter));
  return turns.filter((turn) => tests.every((test) => test(turn)));
}
