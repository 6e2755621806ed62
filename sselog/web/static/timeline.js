// One row per session. Its turns follow each other like words, all on one scale, and the idle time
// between them is written and not drawn: on a true axis, a day's turns would be hairlines.

import { TIME_STEPS } from "./charts.js";
import { arrowKeys, button, fill, find, make, pager, spelledOut, styled } from "./dom.js";
import {
  ascending,
  clockOf,
  count,
  counted,
  DAY,
  duration,
  isIncomplete,
  median,
  MINUTE,
  minuteOf,
  outcomeBadge,
  p95,
  promptOf,
  roundDuration,
} from "./figures.js";
import { oneLine } from "./text.js";
import { numberOf, sessionOf } from "./turns.js";

const SESSIONS_PER_PAGE = 6;
const TURNS_AT_FIRST = 8;
const MORE_TURNS = 100;
const LONG_PAUSE = MINUTE;
const SCALE_STEPS = [1, 2, 5, 10, 20, 50, ...TIME_STEPS, DAY];

const roughly = (ms) => roundDuration(Math.round(ms / MINUTE) * MINUTE);

export const lengthOf = (turn, phases) =>
  (phases ?? []).reduce((longest, phase) => Math.max(longest, phase.end), turn.took) || 1;

/** A phase's pieces, as `[className, start, end]`. */
export function spansOf(phase) {
  if (phase.kind === "tool") return [["tool", phase.start, phase.end]];
  const spans = [["waiting", phase.start, phase.first ?? phase.end]];
  if (phase.first != null) spans.push(["streaming", phase.first, phase.end]);
  for (const stall of phase.stalls) spans.push(["stall", ...stall]);
  const failed = phase.outcome && !["complete", "unfinished"].includes(phase.outcome);
  return failed ? [...spans, ["failed", phase.end, phase.end]] : spans;
}

export function track(phases, length) {
  const place = ([name, start, end]) =>
    styled(make(`i.${name}`), { start: start / length, share: (end - start) / length });
  return make("span.track", phases.flatMap(spansOf).map(place));
}

// While the log grows, the same bars are drawn again and again.
const knownPhases = new WeakMap();

function phasesOf(turn, source) {
  const state = JSON.stringify(turn);
  if (knownPhases.get(turn)?.state !== state) {
    const phases = source.details(turn).then((details) => details.phases);
    knownPhases.set(turn, { state, phases });
  }
  return knownPhases.get(turn).phases;
}

/** The bar's parts come when the turn's records have been read. */
async function drawTrack(bar, turn, source) {
  let phases = null;
  try {
    phases = await phasesOf(turn, source);
  } catch {
    knownPhases.delete(turn); // The bar stays plain, and the next drawing asks again.
  }
  // A served stream spans the whole turn, and would hide what was received meanwhile.
  const inner = (phases ?? []).filter((phase) => phase.kind !== "served");
  const shown = inner.some((phase) => phase.kind !== "tool") ? inner : (phases ?? []);
  bar.querySelector(".track").replaceWith(track(shown, lengthOf(turn, phases)));
}

function turnBar(turn, { open, whenSeen }) {
  const badge = outcomeBadge(turn.outcome, { worded: isIncomplete(turn) });
  const label = make("span.label", badge, make("span.clip", oneLine(promptOf(turn))));
  const bar = button(".turn", () => open(turn), label, track([], 1));
  whenSeen(bar, turn);
  bar.title = bar.ariaLabel = spelledOut(
    `Turn ${numberOf(turn)}, ${clockOf(turn.time)}, ${turn.outcome}, ${duration(turn.took)}: ${promptOf(turn)}`,
  );
  return styled(bar, { ms: lengthOf(turn) });
}

/** What lies between two turns that are drawn side by side. */
function between(before, turn, session, isFiltered) {
  const hidden = session.indexOf(turn) - session.indexOf(before) - 1;
  if (hidden) return `${counted(hidden, "turn")} hidden`;
  // The command's filters may have left out turns, of which the page knows nothing.
  if (isFiltered && numberOf(turn).replace("#", "") - numberOf(before).replace("#", "") !== 1) return "…";
  const pause = turn.time - before.time - before.took;
  return pause >= LONG_PAUSE && `+${roughly(pause)}`;
}

function sessionRow(turns, actions, isFiltered) {
  const session = sessionOf(turns[0]);
  const lane = make("div.lane");
  let drawn = 0;
  const more = button(".more", () => {
    const next = drawn;
    draw(MORE_TURNS);
    lane.querySelectorAll(".turn")[next].focus();
  });

  function draw(number) {
    for (const turn of turns.slice(drawn, drawn + number)) {
      const before = turns[drawn++ - 1];
      const gap = before && between(before, turn, session, isFiltered);
      if (gap) lane.append(make("span.pause", gap));
      lane.append(turnBar(turn, actions));
    }
    lane.append(fill(more, `${count(turns.length - drawn)} more`));
    if (drawn === turns.length) more.remove();
  }

  draw(TURNS_AT_FIRST);
  const { sid, time } = turns[0];
  const name = make("h3.name", sid || "(no id)");
  const about = make("p.quiet", `${minuteOf(time)} · ${counted(turns.length, "turn")}`);
  return make("div.session", make("div.who", name, about), lane);
}

/** Fits the longest session on a line, unless a usual turn would be too small to read. */
function setScale(sessions) {
  const width = find("#sessions .lane").clientWidth;
  const lengths = ascending(sessions.flat().map((turn) => lengthOf(turn)));
  const sums = sessions.map((turns) => turns.reduce((sum, turn) => sum + lengthOf(turn), 0));
  const fitting = (0.92 * width) / Math.max(...sums);
  const readable = Math.min(110 / median(lengths), (0.4 * width) / p95(lengths));
  const pixelsPerMs = Math.max(fitting, readable);
  const ruler = SCALE_STEPS.findLast((ms) => ms * pixelsPerMs <= 80) ?? 1;
  styled(find("#timeline"), { "per-ms": `${pixelsPerMs}px` });
  fill(find("#scale"), styled(make("i.ruler"), { ms: ruler }), roundDuration(ruler));
}

/** Asking the server about a turn takes a moment, so it waits until its bar is on the screen. */
function trackDrawer(source) {
  if (!source.isLive) return (bar, turn) => drawTrack(bar, turn, source);
  const turns = new WeakMap();
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting || !target.isConnected) observer.unobserve(target);
      if (isIntersecting) drawTrack(target, turns.get(target), source);
    }
  });
  return (bar, turn) => turns.set(bar, turn) && observer.observe(bar);
}

export function timeline(source, open, isFiltered) {
  const actions = { open, whenSeen: trackDrawer(source) };
  const container = find("#sessions");
  const resetFocus = arrowKeys(container, "button");
  let shown = [];
  const show = pager(find("#timeline .pager"), SESSIONS_PER_PAGE, (sessions) => {
    fill(container, sessions.map((turns) => sessionRow(turns, actions, isFiltered)));
    setScale((shown = sessions));
    resetFocus();
  });
  addEventListener("resize", () => container.clientWidth && setScale(shown));

  return (turns) => {
    const sessions = Map.groupBy(turns, (turn) => turn.sid);
    show([...sessions.values()].sort((a, b) => b.at(-1).time - a.at(-1).time));
  };
}
