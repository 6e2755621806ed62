// A report's source of turns: the data in its own file. `served.js` answers the same questions.

import { patternFor } from "./search.js";
import { allTurns, keyText, takeRows } from "./turns.js";

const AROUND_A_MATCH = 40;

export function embeddedSource({ about, rows, phases, transcripts, calls, pieces }) {
  const withoutDetails = rows.length - phases.length;
  const places = new Map(rows.map((row, place) => [keyText(row.key), place - withoutDetails]));
  const numberInFile = (turn) => places.get(keyText(turn.key));

  function textsOf(turn) {
    const steps = transcripts[numberInFile(turn)] ?? [];
    const said = steps.map((step) => [step.name, step.text, step.fields, step.edit, step.result]);
    return [...said.flat(4), turn.prompt, turn.error, turn.model].filter((text) => typeof text === "string");
  }

  function wordsAround(turn, pattern) {
    const text = textsOf(turn).find((each) => pattern.test(each));
    if (!text) return null;
    const start = Math.max(0, text.search(pattern) - AROUND_A_MATCH);
    return (start ? "…" : "") + text.slice(start, start + 200);
  }

  return {
    isLive: false,
    start(onTurns) {
      takeRows(rows, { replacesAll: true });
      onTurns({ notes: about.leftOut, name: about.source });
    },
    async search(text) {
      const pattern = patternFor(text);
      return new Map(allTurns.map((turn) => [turn, wordsAround(turn, pattern)]).filter(([, words]) => words));
    },
    details: async (turn) => ({ phases: phases[numberInFile(turn)], steps: transcripts[numberInFile(turn)] }),
    requests: async (turn) => ({ requests: calls[numberInFile(turn)] ?? { calls: [], leftOut: 1 }, pieces }),
    findings: async () => about.findings,
  };
}
