// Three bar charts. Each bar leads to its turns.

import { arrowStep, button, fill, find, make, styled } from "./dom.js";
import {
  ascending,
  clockOf,
  count,
  counted,
  DAY,
  dayOf,
  dollars,
  duration,
  HOUR,
  known,
  median,
  MINUTE,
  minuteOf,
  p95,
  roundDuration,
  SECOND,
  total,
} from "./figures.js";
import { groupedBy, isGrouping, rangeText, titleOfFilter } from "./filters.js";
import { sourcesOf, unpricedNote } from "./summary.js";

const MOST_BARS = 36;
export const TIME_STEPS = [
  [100, 250, 500],
  [1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  [1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  [1, 2, 3, 6, 12].map((n) => n * HOUR),
].flat();

const MOST_SERIES = 5;

/** A bar is `{parts: {className: value}, text, pick}`. Pointer or arrow keys put its text in the caption. */
function drawChart(section, { bars, caption, top, ticks }) {
  const height = (bar) => Object.values(bar.parts).reduce((sum, value) => sum + value);
  const highest = Math.max(...bars.map(height));
  const columns = bars.map((bar) => {
    const parts = Object.entries(bar.parts).filter(([, value]) => value > 0);
    const blocks = parts.map(([name, value]) => styled(make(`i.${name}`), { share: value / highest }));
    return Object.assign(make("div.column", blocks), { onclick: bar.pick });
  });
  const readout = Object.assign(make("p.readout", caption), { ariaLive: "polite" });
  const plot = Object.assign(make("div.plot", columns), { tabIndex: 0, role: "img" });
  plot.ariaLabel = `${section.querySelector("h2").textContent}. Arrow keys read the bars, and Enter shows their turns.`;

  let current = -1;
  function read(index) {
    columns[current]?.classList.remove("current");
    columns[(current = index)]?.classList.add("current");
    fill(readout, bars[index]?.text ?? caption);
  }
  columns.forEach((column, index) => (column.onpointerenter = () => read(index)));
  plot.onmouseleave = plot.onblur = () => read(-1);
  plot.onkeydown = (event) => {
    if (event.key === "Enter") bars[current]?.pick();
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
function drawFirstTokens(turns, go) {
  const section = find("#first-token");
  const firsts = ascending(known(turns, "first"));
  if (!firsts.length) return drawNoChart(section, "No turn has a first token.");
  const low = Math.max(1, firsts[0] / 1.25);
  const ratio = Math.max(2, firsts.at(-1) * 1.25) / low;
  const number = firsts.length < 100 ? 18 : MOST_BARS;
  const edges = Array.from({ length: number + 1 }, (_, n) => (n ? +(low * ratio ** (n / number)).toFixed(3) : 0));
  const edge = (share) => duration(low * ratio ** share);
  const counts = Array(number).fill(0);
  for (const ms of firsts) counts[edges.findLastIndex((each) => each <= ms)] += 1;
  const marks = { median: median(firsts), "95% within": p95(firsts), slowest: firsts.at(-1) };
  drawChart(section, {
    bars: counts.map((within, n) => ({
      parts: { main: within },
      text: `${duration(edges[n])} to ${duration(edges[n + 1])}: ${counted(within, "turn")}`,
      pick: () => go({ first: rangeText(edges[n], edges[n + 1]), page: "" }),
    })),
    caption: Object.entries(marks).map(([name, ms]) => make("span", `${name} `, make("b", duration(ms)))),
    top: (highest) => counted(highest, "turn"),
    ticks: [edge(0), `${edge(0.5)} (log scale)`, edge(1)],
  });
}

/** Equal periods that start at round local times. The turns are oldest first. */
function periodsOf(turns, go) {
  const [first, last] = [turns[0].time, turns.at(-1).time];
  const least = (last - first) / (MOST_BARS - 1);
  const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
  // Long periods follow the clock on the wall, on which a day can have 23 or 25 hours.
  const zoneAt = (time) => new Date(step > HOUR ? time : first).getTimezoneOffset() * MINUTE;
  const onWall = (time) => time - zoneAt(time);
  const round = Math.min(step, DAY);
  const start = Math.floor(onWall(first) / round) * round;
  const indexOf = (time) => Math.max(0, Math.floor((onWall(time) - start) / step));
  const byIndex = Map.groupBy(turns, (turn) => indexOf(turn.time));
  const groups = Array.from({ length: Math.max(...byIndex.keys()) + 1 }, (_, n) => byIndex.get(n) ?? []);
  const pick = (n) => groups[n].length && go({ time: rangeText(groups[n][0].time, groups[n].at(-1).time + 1), page: "" });
  const name = step >= DAY ? dayOf : dayOf(first) === dayOf(last) ? clockOf : minuteOf;
  const label = (n) => {
    const wall = start + n * step + (step >= DAY ? DAY / 2 : 0); // some days have no midnight
    return name(wall + zoneAt(wall + zoneAt(wall)));
  };
  return { groups, label, pick, per: `per ${roundDuration(step).replace(/^1 /, "")}`, ticks: [label(0), label(groups.length)] };
}

function drawTokens(turns, { groups, label, pick, per, ticks }) {
  const section = find("#tokens");
  if (!total(turns, "input") && !total(turns, "output")) {
    return drawNoChart(section, "No turn reports its tokens.");
  }
  const bars = groups.map((group, n) => {
    const [input, output] = [total(group, "input") ?? 0, total(group, "output") ?? 0];
    const text = `${label(n)}: ${count(input)} in, ${count(output)} out`;
    return { parts: { main: output, pale: input }, text, pick: () => pick(n) };
  });
  const key = (name, text) => make("span", make(`i.${name}`), text);
  const caption = [key("pale", "in"), key("main", "out"), make("span", per)];
  drawChart(section, { bars, caption, top: count, ticks });
}

/** The dearest groups, each with a colour of its own. */
function seriesOf(turns, grouping) {
  const costs = [...groupedBy(turns, grouping)].map(([name, parts]) => [name, total(parts, "cost")]);
  const dearest = costs.filter(([, cost]) => cost).sort(([, a], [, b]) => b - a);
  return new Map(dearest.slice(0, MOST_SERIES).map(([name], n) => [name, `series-${n}`]));
}

function drawCost(turns, { groups, label, pick, per, ticks }, grouping, hasPrices, go) {
  const section = find("#cost");
  const all = total(turns, "cost");
  fill(section.querySelector("h2"), "Cost over time, by ", make("bdi", titleOfFilter(grouping)));
  if (all == null && !hasPrices) return drawNoChart(section, "Unknown: prices come with sselog[query].");
  if (!all) return drawNoChart(section, all === 0 ? "These turns were free." : "No turn has a known cost.");
  const series = seriesOf(turns, grouping);
  const bars = groups.map((group, n) => {
    const parts = { others: 0 };
    for (const name of [...series.values()].reverse()) parts[name] = 0;
    for (const [name, own] of groupedBy(group, grouping)) parts[series.get(name) ?? "others"] += total(own, "cost") ?? 0;
    const cost = group.length ? total(group, "cost") : 0;
    return { parts, text: `${label(n)}: ${dollars(cost)} ${unpricedNote(group) ?? ""}`.trim(), pick: () => pick(n) };
  });
  drawChart(section, { bars, caption: `US dollars (${sourcesOf(turns)}), ${per}`, top: dollars, ticks });
  const keys = [...series].map(([name, colour]) =>
    button("", () => go({ [grouping]: name, page: "" }), make(`i.${colour}`), make("bdi", name)),
  );
  const others = bars.some((bar) => bar.parts.others) && make("span", make("i.others"), "others");
  section.querySelector(".chart").append(make("p.keys", keys, others));
}

export function drawCharts(turns, { by = "" }, hasPrices, go) {
  const periods = periodsOf(turns, go);
  drawFirstTokens(turns, go);
  drawTokens(turns, periods);
  drawCost(turns, periods, isGrouping(by) ? by : "model", hasPrices, go);
}
