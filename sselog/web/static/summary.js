// Sums turns up, as `sselog turns --by` does.

import { button, fact, fill, find, keepingFocus, make } from "./dom.js";
import {
  ascending,
  cacheShare,
  costCell,
  count,
  counted,
  duration,
  isIncomplete,
  known,
  median,
  percent,
  tokensText,
  total,
} from "./figures.js";

const SOURCES = { billed: "as billed", custom: "your prices", list: "list prices", estimated: "estimated tokens" };

export function sourcesOf(turns) {
  const used = new Set(known(turns, "source"));
  return Object.keys(SOURCES).filter((name) => used.has(name)).map((name) => SOURCES[name]).join(", ") || "unknown";
}

export function unpricedNote(turns) {
  const tallies = known(turns, "unpriced");
  const reasons = [...new Set(tallies.flatMap(Object.keys))].sort();
  const parts = reasons.map((reason) => `${counted(total(tallies, reason), "call")} (${reason})`);
  const notes = parts.length ? [`without ${parts.join(", ")}`] : [];
  if (known(turns, "source").includes("estimated")) notes.push("with estimated tokens");
  return notes.join("; ") || null;
}

export const summaryOf = (turns) => ({
  turns: turns.length,
  incomplete: turns.filter(isIncomplete).length,
  first: median(ascending(known(turns, "first"))),
  input: total(turns, "input"),
  cached: cacheShare(turns),
  output: total(turns, "output"),
  cost: total(turns, "cost"),
  note: unpricedNote(turns),
  source: turns.some((turn) => turn.source === "estimated") ? "estimated" : null,
  unpriced: turns.some((turn) => turn.unpriced),
});

/** Draws the totals. Each is a button that leads to the turns that make it up, the largest first. */
export function drawTotals(turns, go) {
  const all = summaryOf(turns);
  const sessions = new Set(known(turns, "sid")).size;
  function figure(name, value, note, changes) {
    const link = button("", () => go({ ...changes, page: "" }), make("strong", value));
    const remark = Object.assign(make("span.quiet", note), { title: [note].flat().filter(Boolean).join("") });
    return fact(name, link, remark);
  }
  function tokens(name, key, more) {
    const { length } = known(turns, key);
    const mean = `${count(Math.round(all[key] / length))} a turn`;
    return figure(name, tokensText(all, key), length ? [mean, more] : "unknown", { sort: `-${key}` });
  }
  const retries = counted(total(turns, "retries") ?? 0, "retry", "retries");
  keepingFocus(find("#totals"), () =>
    fill(
      find("#totals"),
      figure("Turns", count(turns.length), `in ${counted(sessions, "session")}`, { sort: "" }),
      figure("Not complete", count(all.incomplete), retries, { outcome: "incomplete" }),
      figure("First token", duration(all.first), "median", { sort: "-first" }),
      tokens("Tokens in", "input", all.cached != null && `, ${percent(all.cached)} cached`),
      tokens("Tokens out", "output"),
      figure("Cost", costCell({ ...all, unpriced: false }), all.note ?? sourcesOf(turns), { sort: "-cost" }),
    ),
  );
}
