// The table of turns.

import { button, find, make } from "./dom.js";
import { counted, duration, outcomeBadge, promptOf, secondOf } from "./figures.js";
import { sortableTable, USAGE_COLUMNS } from "./table.js";
import { oneLine } from "./text.js";
import { addressOfTurn } from "./turns.js";

const TURNS_PER_PAGE = 50;

function marksOf(turn, cacheMisses) {
  const marks = [
    cacheMisses.has(turn) && "cache miss",
    turn.failedTools && counted(turn.failedTools, "failed tool"),
    turn.failedAgents && counted(turn.failedAgents, "failed sub-agent"),
    turn.retries && counted(turn.retries, "retry", "retries"),
  ];
  return marks.filter(Boolean).map((mark) => make("span.flag", mark));
}

/** Gives a function that draws some turns. `notes` has the search, its matches and the cache misses. */
export function turnList(go, notes) {
  function promptCell(turn) {
    const { query, matches, cacheMisses } = notes;
    const isInPrompt = query?.test(promptOf(turn).slice(0, 40));
    const words = !isInPrompt && matches?.get(turn);
    const where = [turn.sid, turn.model].filter(Boolean).map((name) => make("bdi", name));
    return [
      button(".clip", null, oneLine(promptOf(turn), query)),
      words && make("p.clip.excerpt", oneLine(words.replace(/^….{0,24}?\s/s, "…"), query)),
      make("p.where", where, marksOf(turn, cacheMisses)),
    ];
  }
  const outcomeCell = (turn) => outcomeBadge(notes.isRunning(turn) ? "running" : turn.outcome);
  const draw = sortableTable(find("#turns"), {
    columns: [
      { key: "time", title: "Time", format: secondOf },
      { key: "prompt", title: "Prompt", cell: promptCell, isText: true },
      { key: "outcome", title: "Outcome", cell: outcomeCell, isText: true },
      { key: "first", title: "First", format: duration, hint: "Time to the first token" },
      { key: "stall", title: "Stall", format: duration, hint: "Longest pause in an answer" },
      { key: "took", title: "Took", format: duration, hint: "Time from the prompt to the end" },
      ...USAGE_COLUMNS,
    ],
    usual: "-time",
    perPage: TURNS_PER_PAGE,
    onSort: (sort) => go({ sort, page: "" }),
    onPage: (page) => go({ page: page > 1 ? String(page) : "" }),
    onPick: (turn) => go({ turn: addressOfTurn(turn) }),
  });
  return (turns, view, options) => draw(turns, view.sort ?? "", Number(view.page), options);
}
