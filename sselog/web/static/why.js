// The findings of `sselog why`, each with buttons to the turns that show it.

import { button, fill, find, make, withCode } from "./dom.js";
import { count, counted, dollars, duration, promptOf } from "./figures.js";
import { oneLine } from "./text.js";
import { allTurns, turnWithKey } from "./turns.js";

const TURNS_OF_A_FINDING = 3;
const REST_PER_WORK = 4; // While the log grows, the server has running turns to show first.

function findingView(finding, open) {
  const about = finding.estimated ? "~" : "";
  const cost = [finding.dollars && about + dollars(finding.dollars), finding.seconds && duration(finding.seconds * 1000)];
  const turns = finding.turns.slice(0, TURNS_OF_A_FINDING).map(turnWithKey).filter(Boolean);
  return make(
    "li",
    make("h3", make("bdi", finding.headline)),
    make("p.price", [...cost, counted(finding.count, "time")].filter(Boolean).join(" · ")),
    make("p", withCode(finding.evidence)),
    make("p.quiet", withCode(finding.advice)),
    turns.map((turn) => button(".clip.link", () => open(turn), oneLine(promptOf(turn)))),
  );
}

/** Makes the panel. Its `findIn` asks about some turns: one question at a time, and only the latest. */
export function whyPanel(source, about, { open, onCacheMisses }) {
  const section = find("#why");
  let [wanted, isAsking, drawn] = [null, false, null];
  let restsUntil = 0;
  section.open = matchMedia("(min-width: 80rem)").matches;

  function draw(findings, turns) {
    const most = about.mostTurnsJudged;
    const all = source.isLive ? turns.length : allTurns.length;
    const scope = all > most ? `the latest ${count(most)} turns` : source.isLive ? "these turns" : "this report";
    const verdict = findings.length ? counted(findings.length, "finding") : "nothing found";
    fill(section.querySelector("summary span"), `${verdict} in ${scope}`);
    if (drawn === JSON.stringify(findings)) return;
    drawn = JSON.stringify(findings);
    const checked = "It looks for cache misses, unused tools, large results, loops, waits and failures.";
    fill(section.querySelector("ol"), findings.map((each) => findingView(each, open)), !findings.length && make("li.quiet", checked));
    const misses = findings.filter((each) => each.kind === "cache_miss").flatMap((each) => each.turns);
    onCacheMisses(new Set(misses.map(turnWithKey)));
  }

  async function findIn(turns) {
    wanted = turns;
    if (isAsking) return;
    for (isAsking = true; wanted; ) {
      const asked = wanted;
      const began = Date.now();
      wanted = null;
      try {
        draw(await source.findings(asked), asked);
      } catch (error) {
        fill(section.querySelector("summary span"), error.message);
      }
      restsUntil = Date.now() + REST_PER_WORK * (Date.now() - began);
    }
    isAsking = false;
  }

  return { findIn, isBusy: () => isAsking || Date.now() < restsUntil };
}
