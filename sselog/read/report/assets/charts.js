// The totals, and three bar charts.

const MOST_BARS = 36;
const TIME_STEPS = [
  [100, 250, 500],
  [1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  [1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  [1, 2, 3, 6, 12].map((n) => n * HOUR),
].flat();

const SOURCES = { billed: "as billed", custom: "your prices", list: "list prices", estimated: "estimated tokens" };

function sourcesOf(turns) {
  const used = new Set(known(turns, "source"));
  return Object.keys(SOURCES).filter((name) => used.has(name)).map((name) => SOURCES[name]).join(", ") || "unknown";
}

function unpricedNote(turns) {
  const tallies = known(turns, "unpriced");
  const reasons = [...new Set(tallies.flatMap(Object.keys))].sort();
  const parts = reasons.map((reason) => `${counted(total(tallies, reason), "call")} (${reason})`);
  const notes = parts.length ? [`without ${parts.join(", ")}`] : [];
  if (known(turns, "source").includes("estimated")) notes.push("with estimated tokens");
  return notes.join("; ") || null;
}

/** The figures of all the turns that are shown, or of one group of them. */
const summaryOf = (turns) => ({
  turns: turns.length,
  incomplete: turns.filter(isIncomplete).length,
  first: quantile(ascending(known(turns, "first")), 0.5),
  input: total(turns, "input"),
  cached: cacheShare(turns),
  output: total(turns, "output"),
  cost: total(turns, "cost"),
  note: unpricedNote(turns),
});

function drawTotals(turns) {
  const all = summaryOf(turns);
  const sessions = new Set(known(turns, "sid")).size;
  const figure = (name, value, note) => fact(name, make("strong", value), make("span.quiet", note));
  const tokens = (name, key, more) => {
    const { length } = known(turns, key);
    const mean = `${count(Math.round(all[key] / length))} a turn`;
    return figure(name, compact(all[key]), length ? [mean, more] : "unknown");
  };
  fill(
    find("#totals"),
    figure("Turns", count(turns.length), `in ${counted(sessions, "session")}`),
    figure("Not complete", count(all.incomplete), counted(total(turns, "retries") ?? 0, "retry", "retries")),
    figure("First token", duration(all.first), "median"),
    tokens("Tokens in", "input", all.cached != null && `, ${percent(all.cached)} cached`),
    tokens("Tokens out", "output"),
    figure("Cost", dollars(all.cost), all.note ?? sourcesOf(turns)),
  );
}

/** A bar is `{parts: {className: value}, text}`. Pointer or arrow keys put its text in the caption. */
function drawChart(section, { bars, caption, top, ticks }) {
  const height = (bar) => Object.values(bar.parts).reduce((sum, value) => sum + value);
  const highest = Math.max(...bars.map(height));
  const columns = bars.map((bar) => {
    const parts = Object.entries(bar.parts).filter(([, value]) => value > 0);
    const blocks = parts.map(([name, value]) => styled(make(`i.${name}`), { share: value / highest }));
    return make("div.column", blocks);
  });
  const readout = Object.assign(make("p.readout", caption), { ariaLive: "polite" });
  const plot = Object.assign(make("div.plot", columns), { tabIndex: 0, role: "img" });
  plot.ariaLabel = `${section.querySelector("h2").textContent}. Arrow keys read the bars.`;

  let current = -1;
  function read(index) {
    columns[current]?.classList.remove("current");
    columns[(current = index)]?.classList.add("current");
    fill(readout, bars[index]?.text ?? caption);
  }
  columns.forEach((column, index) => (column.onpointerenter = () => read(index)));
  plot.onmouseleave = plot.onblur = () => read(-1);
  plot.onkeydown = (event) => {
    if (!arrowStep(event)) return;
    event.preventDefault();
    read(Math.min(bars.length - 1, Math.max(0, current + arrowStep(event))));
  };
  const axis = make("div.axis", ticks.map((tick) => make("span", tick)));
  fill(section.querySelector(".chart"), readout, make("div.top", top(highest)), plot, axis);
}

function drawNoChart(section, why) {
  fill(section.querySelector(".chart"), make("p.no-chart", why));
}

/** Latency has a long tail, so each bar spans the same ratio and not the same time. */
function drawFirstTokens(turns) {
  const section = find("#first-token");
  const firsts = ascending(known(turns, "first"));
  if (!firsts.length) return drawNoChart(section, "No turn has a first token.");
  const low = Math.max(1, firsts[0] / 1.25);
  const ratio = Math.max(2, firsts.at(-1) * 1.25) / low;
  const edge = (share) => duration(low * ratio ** share);
  const counts = Array(firsts.length < 100 ? 18 : MOST_BARS).fill(0);
  for (const ms of firsts) {
    counts[Math.floor((Math.log(Math.max(ms, low) / low) / Math.log(ratio)) * counts.length)] += 1;
  }
  const marks = { p50: 0.5, p90: 0.9, p99: 0.99, max: 1 };
  drawChart(section, {
    bars: counts.map((number, n, { length }) => ({
      parts: { main: number },
      text: `${edge(n / length)} to ${edge((n + 1) / length)}: ${counted(number, "turn")}`,
    })),
    caption: Object.entries(marks).map(([name, share]) =>
      make("span", `${name} `, make("b", duration(quantile(firsts, share)))),
    ),
    top: (highest) => counted(highest, "turn"),
    ticks: [edge(0), `${edge(0.5)} (log scale)`, edge(1)],
  });
}

/** Equal periods that start at round local times. The turns are oldest first. */
function periodsOf(turns) {
  const [first, last] = [turns[0].time, turns.at(-1).time];
  const least = (last - first) / (MOST_BARS - 1);
  const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  // Long periods follow the clock on the wall, on which a day can have 23 or 25 hours.
  const zoneAt = (time) => new Date(step > HOUR ? time : first).getTimezoneOffset() * MINUTE;
  const onWall = (time) => time - zoneAt(time);
  const round = Math.min(step, DAY);
  const start = Math.floor(onWall(first) / round) * round;
  const indexOf = (time) => Math.max(0, Math.floor((onWall(time) - start) / step));
  const groups = Array.from({ length: Math.max(...turns.map(({ time }) => indexOf(time))) + 1 }, () => []);
  for (const turn of turns) groups[indexOf(turn.time)].push(turn);
  const name = step >= DAY ? dayOf : dayOf(first) === dayOf(last) ? clockOf : minuteOf;
  const label = (n) => {
    const wall = start + n * step + (step >= DAY ? DAY / 2 : 0); // some days have no midnight
    return name(wall + zoneAt(wall + zoneAt(wall)));
  };
  return { groups, label, per: `per ${duration(step)}`, ticks: [label(0), label(groups.length)] };
}

function drawTokens(turns, { groups, label, per, ticks }) {
  const section = find("#tokens");
  if (!total(turns, "input") && !total(turns, "output")) {
    return drawNoChart(section, "No turn reports its tokens.");
  }
  const bars = groups.map((group, n) => {
    const [input, output] = [total(group, "input") ?? 0, total(group, "output") ?? 0];
    const text = `${label(n)}: ${count(input)} in, ${count(output)} out`;
    return { parts: { main: output, pale: input }, text };
  });
  const key = (name, text) => make("span", make(`i.${name}`), text);
  const caption = [key("pale", "in"), key("main", "out"), make("span", per)];
  drawChart(section, { bars, caption, top: compact, ticks });
}

function drawCost(turns, { groups, label, per, ticks }, hasPrices) {
  const section = find("#cost");
  const all = total(turns, "cost");
  if (all == null && !hasPrices) return drawNoChart(section, "Unknown: prices come with sselog[query].");
  if (!all) return drawNoChart(section, all === 0 ? "These turns were free." : "No turn has a known cost.");
  const bars = groups.map((group, n) => {
    const cost = group.length ? total(group, "cost") : 0;
    return { parts: { main: cost ?? 0 }, text: `${label(n)}: ${dollars(cost)} ${unpricedNote(group) ?? ""}`.trim() };
  });
  drawChart(section, { bars, caption: `US dollars (${sourcesOf(turns)}), ${per}`, top: dollars, ticks });
}

function drawCharts(turns, hasPrices) {
  const periods = periodsOf(turns);
  drawFirstTokens(turns);
  drawTokens(turns, periods);
  drawCost(turns, periods, hasPrices);
}
