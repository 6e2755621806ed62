// Figures as people read them. What the log does not tell is a dash.

const UNKNOWN = "–";
const [SECOND, MINUTE, HOUR, DAY] = [1e3, 60e3, 3600e3, 86400e3];

const orUnknown = (format) => (value) => (value == null ? UNKNOWN : format(value));
const twoDigits = (number) => String(number).padStart(2, "0");

const count = orUnknown(new Intl.NumberFormat("en").format);
const compact = orUnknown(
  new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format,
);
const percent = orUnknown((share) => `${Math.round(share * 100)}%`);
const counted = (number, noun, plural = noun + "s") =>
  `${count(number)} ${number === 1 ? noun : plural}`;

const duration = orUnknown((ms) => {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59950) return `${+(ms / SECOND).toFixed(1)} s`;
  const [large, small, ratio, unit] =
    ms < HOUR ? ["min", "s", 60, SECOND] : ms < DAY ? ["h", "min", 60, MINUTE] : ["d", "h", 24, HOUR];
  const units = Math.round(ms / unit);
  const rest = units % ratio;
  return `${Math.floor(units / ratio)} ${large}` + (rest ? ` ${rest} ${small}` : "");
});

const dollars = orUnknown((cost) => {
  const digits = cost >= 1 || !cost ? 2 : cost >= 0.0001 ? 4 : 6;
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return cost && cost < 5e-7 ? "<$0.000001" : "$" + cost.toLocaleString("en", options);
});

function dayOf(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
}
const clockOf = (time) => new Date(time).toTimeString().slice(0, 8);
const momentOf = (time) => `${dayOf(time)} ${clockOf(time)}`;
const monthAndDay = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" }).format;
const secondOf = (time) => `${monthAndDay(time)}, ${clockOf(time)}`;
const minuteOf = (time) => secondOf(time).slice(0, -3);

const known = (turns, key) => turns.map((turn) => turn[key]).filter((value) => value != null);
const ascending = (values) => Float64Array.from(values).sort();

function total(turns, key) {
  const values = known(turns, key);
  return values.length ? values.reduce((sum, value) => sum + value) : null;
}

function cacheShare(turns) {
  const [read, input] = [total(turns, "cacheRead"), total(turns, "input")];
  return input && read != null ? Math.min(1, read / input) : null;
}

/** Interpolated, like the median of `sselog turns --by`. */
function quantile(sorted, share) {
  if (!sorted.length) return null;
  const at = (sorted.length - 1) * share;
  const below = sorted[Math.floor(at)];
  return below + (sorted[Math.ceil(at)] - below) * (at % 1);
}

// Each has a sign of its own, so that colour is never the only clue.
const OUTCOMES = new Map([
  ["complete", ["✓", "good", "The model finished."]],
  ["unfinished", ["…", "warning", "The log has no end of this answer."]],
  ["unknown", ["?", "warning", "sselog does not know the stop reason, or could not read the end."]],
  ["length", ["▲", "warning", "The answer was cut off at a limit, such as the most tokens allowed."]],
  ["refused", ["⊘", "warning", "A filter stopped the answer, or the model declined."]],
  ["aborted", ["■", "warning", "The turn was stopped before it was done."]],
  ["abandoned", ["□", "warning", "The program stopped reading the answer."]],
  ["truncated", ["◆", "bad", "The stream broke off before the answer's end."]],
  ["error", ["✕", "bad", "The call failed."]],
]);

function outcomeBadge(outcome, { worded = true } = {}) {
  const [sign, tone, title] = OUTCOMES.get(outcome) ?? ["✕", "bad", ""];
  const mark = Object.assign(make("span.sign", sign), { ariaHidden: true });
  return Object.assign(make(`span.badge.${tone}`, mark, worded && outcome), { title });
}

const isIncomplete = (turn) => turn.outcome !== "complete";
const tagText = ([key, value]) => `${key}=${value}`;
const promptOf = (turn) => turn.prompt?.trim() || "(no prompt)";
