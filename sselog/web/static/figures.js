// Figures as people read them. What the log does not tell is a dash.

import { make } from "./dom.js";

export const UNKNOWN = "–";
export const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];

const orUnknown = (format) => (value) => (value == null ? UNKNOWN : format(value));
const twoDigits = (number) => String(number).padStart(2, "0");

/** Rounds as the terminal does, where exactly a half goes to the even digit. */
function fixed(number, digits) {
  const isHalfway = /^50*$/.test(number.toFixed(40).split(".")[1]?.slice(digits));
  const scaled = Math.floor(number * 10 ** digits);
  const rounded = isHalfway ? (scaled + (scaled % 2)) / 10 ** digits : number;
  return rounded.toFixed(digits).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

export const count = orUnknown((number) => (number < 1e7 ? fixed(number, 0) : `${fixed(number / 1e6, 1)}M`));
export const percent = orUnknown((share) => `${fixed(share * 100, 0)}%`);
export const counted = (number, noun, plural = noun + "s") => `${count(number)} ${number === 1 ? noun : plural}`;

export const duration = orUnknown((ms) => {
  if (ms < 999.5) return `${fixed(ms, 0)}ms`;
  if (ms < 59950) return `${fixed(ms / SECOND, 1)}s`;
  const seconds = Number(fixed(ms / SECOND, 0).replaceAll(",", ""));
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m${twoDigits(seconds % 60)}s`;
  return `${Math.floor(minutes / 60)}h${twoDigits(minutes % 60)}m`;
});

/** Formats a length that is no measurement, as "5m" and not "5m00s". */
export const roundDuration = (ms) => (ms % DAY ? duration(ms).replace(/00[sm]$|\.0(?=s)/, "") : counted(ms / DAY, "day"));

export const dollars = orUnknown((cost) => (cost > 0 && cost < 0.00005 ? "<$0.0001" : `$${fixed(cost, cost < 10 ? 4 : 2)}`));

export function dayOf(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
}
export const clockOf = (time) => new Date(time).toTimeString().slice(0, 8);
export const momentOf = (time) => `${dayOf(time)} ${clockOf(time)}`;
const monthAndDay = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" }).format;
export const secondOf = (time) => `${monthAndDay(time)}, ${clockOf(time)}`;
export const minuteOf = (time) => secondOf(time).slice(0, -3);

export const known = (turns, key) => turns.map((turn) => turn[key]).filter((value) => value != null);
export const ascending = (values) => Float64Array.from(values).sort();

export function total(turns, key) {
  const values = known(turns, key);
  // Rounded as in Python's sums, so that the order of adding does not show.
  return values.length ? Number(values.reduce((sum, value) => sum + value).toFixed(10)) : null;
}

export function cacheShare(turns) {
  const [read, input] = [total(turns, "cacheRead"), total(turns, "input")];
  return input && read != null ? Math.min(1, read / input) : null;
}

export function median(sorted) {
  const middle = (sorted.length - 1) / 2;
  return sorted.length ? (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2 : null;
}

/** Returns the least of these values that 95% do not exceed. */
export const p95 = (sorted) => sorted[Math.ceil((sorted.length * 95) / 100) - 1];

// Each has a sign of its own, so that colour is never the only clue.
export const OUTCOMES = new Map([
  ["complete", ["✓", "good", "The model finished."]],
  ["running", ["●", "active", "It is running now."]],
  ["unfinished", ["…", "warning", "The log has no end of this answer."]],
  ["unknown", ["?", "warning", "sselog does not know the stop reason, or could not read the end."]],
  ["length", ["▲", "warning", "The answer was cut off at a limit, such as the most tokens allowed."]],
  ["refused", ["⊘", "warning", "A filter stopped the answer, or the model declined."]],
  ["aborted", ["■", "warning", "The turn was stopped before it was done."]],
  ["abandoned", ["□", "warning", "The program stopped reading the answer."]],
  ["truncated", ["◆", "bad", "The stream broke off before the answer's end."]],
  ["error", ["✕", "bad", "The call failed."]],
]);

export function outcomeBadge(outcome, { worded = true } = {}) {
  const [sign, tone, title] = OUTCOMES.get(outcome) ?? ["✕", "bad", ""];
  const mark = Object.assign(make("span.sign", sign), { ariaHidden: true });
  return Object.assign(make(`span.badge.${tone}`, mark, worded && outcome), { title });
}

export const isIncomplete = (turn) => turn.outcome !== "complete";
export const promptOf = (turn) => turn.prompt?.trim() || "(no prompt)";

/** Formats a count of tokens, with a `~` for an estimate as in the terminal. */
export const tokensText = (of, key) => (of.source === "estimated" && of[key] != null ? "~" : "") + count(of[key]);

export const costText = ({ cost, source }) => (source === "estimated" && cost != null ? "~" : "") + dollars(cost);

/** Draws a cost. A `~` marks an estimate, and a `+` that some calls have no known cost. */
export function costCell({ cost, source, unpriced }) {
  if (cost == null) return UNKNOWN;
  const title = [source === "estimated" && "From estimated tokens.", unpriced && "Some calls have no known cost."];
  const text = costText({ cost, source }) + (unpriced ? "+" : "");
  return Object.assign(make("span", text), { title: title.filter(Boolean).join(" ") });
}
