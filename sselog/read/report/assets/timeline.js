// One row per session. Its turns follow each other like words, all on one scale, and the idle time
// between them is written and not drawn: on a true axis, a day's turns would be hairlines.

const SESSIONS_PER_PAGE = 6;
const TURNS_AT_FIRST = 8;
const MORE_TURNS = 100;
const LONG_PAUSE = MINUTE;
const SCALE_STEPS = [1, 2, 5, 10, 20, 50, ...TIME_STEPS, DAY];

const roughly = (ms) => duration(Math.round(ms / MINUTE) * MINUTE);

const lengthOf = (turn) =>
  (turn.phases ?? []).reduce((longest, phase) => Math.max(longest, phase.end), turn.took) || 1;

/** A phase's pieces, as `[className, start, end]`. */
function spansOf(phase) {
  if (phase.kind === "tool") return [["tool", phase.start, phase.end]];
  const spans = [["waiting", phase.start, phase.first ?? phase.end]];
  if (phase.first != null) spans.push(["streaming", phase.first, phase.end]);
  for (const stall of phase.stalls) spans.push(["stall", ...stall]);
  const failed = phase.outcome && !["complete", "unfinished"].includes(phase.outcome);
  return failed ? [...spans, ["failed", phase.end, phase.end]] : spans;
}

function track(phases, length) {
  const place = ([name, start, end]) =>
    styled(make(`i.${name}`), { start: start / length, share: (end - start) / length });
  return make("span.track", phases.flatMap(spansOf).map(place));
}

function turnBar(turn, open) {
  const phases = turn.phases ?? [];
  // A served stream spans the whole turn, and would hide what was received meanwhile.
  const inner = phases.filter((phase) => phase.kind !== "served");
  const shown = inner.some((phase) => phase.kind !== "tool") ? inner : phases;
  const badge = outcomeBadge(turn.outcome, { worded: isIncomplete(turn) });
  const label = make("span.label", badge, make("span.clip", oneLine(promptOf(turn))));
  const bar = button(".turn", () => open(turn), label, track(shown, lengthOf(turn)));
  bar.title = bar.ariaLabel = spelledOut(
    `Turn ${turn.turn}, ${clockOf(turn.time)}, ${turn.outcome}, ${duration(turn.took)}: ${promptOf(turn)}`,
  );
  return styled(bar, { ms: lengthOf(turn) });
}

/** What lies between two turns that are drawn side by side. */
function between(before, turn, isFiltered) {
  const hidden = turn.place - before.place - 1;
  if (hidden) return `${counted(hidden, "turn")} hidden`;
  // The command's filters may have left out turns, of which the page knows nothing.
  if (isFiltered && turn.turn.replace("#", "") - before.turn.replace("#", "") !== 1) return "…";
  const pause = turn.time - before.time - before.took;
  return pause >= LONG_PAUSE && `+${roughly(pause)}`;
}

function sessionRow(turns, open, isFiltered) {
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
      const gap = before && between(before, turn, isFiltered);
      if (gap) lane.append(make("span.pause", gap));
      lane.append(turnBar(turn, open));
    }
    lane.append(fill(more, `${count(turns.length - drawn)} more`));
    if (drawn === turns.length) more.remove();
  }

  draw(TURNS_AT_FIRST);
  const { sid, time } = turns[0];
  const name = Object.assign(make("h3.clip", shortSid(sid)), { title: sid });
  const about = make("p.quiet", `${minuteOf(time)} · ${counted(turns.length, "turn")}`);
  return make("div.session", make("div.who", name, about), lane);
}

/** Ids that are ordered by time start alike, so a long one is known by its end. */
const shortSid = (sid) => (sid.length > 20 ? "…" + sid.slice(-12) : sid || "(no id)");

/** Fits the longest session on a line, unless a usual turn would be too small to read. */
function setScale(sessions) {
  const width = find("#sessions .lane").clientWidth;
  const lengths = ascending(sessions.flat().map(lengthOf));
  const sums = sessions.map((turns) => turns.reduce((sum, turn) => sum + lengthOf(turn), 0));
  const fitting = (0.92 * width) / Math.max(...sums);
  const readable = Math.min(110 / quantile(lengths, 0.5), (0.4 * width) / quantile(lengths, 0.95));
  const pixelsPerMs = Math.max(fitting, readable);
  const ruler = SCALE_STEPS.findLast((ms) => ms * pixelsPerMs <= 80) ?? 1;
  styled(find("#timeline"), { "per-ms": `${pixelsPerMs}px` });
  fill(find("#scale"), styled(make("i.ruler"), { ms: ruler }), duration(ruler));
}

function timeline(open, isFiltered) {
  const container = find("#sessions");
  const resetFocus = arrowKeys(container, "button");
  let shown = [];
  const show = pager(find("#timeline .pager"), SESSIONS_PER_PAGE, (sessions) => {
    fill(container, sessions.map((turns) => sessionRow(turns, open, isFiltered)));
    setScale((shown = sessions));
    resetFocus();
  });
  addEventListener("resize", () => container.clientWidth && setScale(shown));

  return (turns) => {
    const sessions = Map.groupBy(turns, (turn) => turn.sid);
    show([...sessions.values()].sort((a, b) => b.at(-1).time - a.at(-1).time));
  };
}
