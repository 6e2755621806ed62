// The live page's source of turns: the server of `sselog ui`.

import { allTurns, sessionOf, takeRows, turnWithKey } from "./turns.js";

const FIRST_TURNS = 200;
const LEAST_PAUSE_MS = 500; // between two looks at the index
const LONGEST_PAUSE_MS = 10_000; // for changes that write no record, such as pruning

async function ask(question, about) {
  const options = { method: "POST", body: JSON.stringify(about) };
  const response = await fetch(`/${question}${location.search}`, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const naming = (turns) => ({ keys: turns.map((turn) => turn.key), since: turns[0].time });
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

export function servedSource(about, onNews) {
  let [records, hasGrown, isConnected] = [null, false, true];

  function listen() {
    const news = new EventSource(`/news${location.search}`);
    news.onmessage = ({ data }) => {
      const told = JSON.parse(data);
      hasGrown ||= told.records !== records || !isConnected;
      [records, isConnected] = [told.records, true];
      onNews(told);
    };
    news.onerror = () => {
      isConnected = false;
      onNews({ problem: "The server is not answering. The page goes on when `sselog ui` runs again." });
    };
  }

  async function untilThereMayBeMore(lastTookMs) {
    await pause(Math.max(LEAST_PAUSE_MS, Math.min(4 * lastTookMs, LONGEST_PAUSE_MS)));
    const deadline = Date.now() + LONGEST_PAUSE_MS;
    while (!isConnected || (!hasGrown && Date.now() < deadline)) await pause(100);
    hasGrown = false;
  }

  /** The latest turns come first, to fill the screen, then all, and then what changes. */
  async function keepUp(onTurns) {
    let [wanted, toldBefore] = [{ last: FIRST_TURNS }, null];
    for (;;) {
      let tookMs = 0;
      try {
        const { rows, mark, isAll, count: all, notes } = await ask("rows", wanted);
        const began = performance.now();
        takeRows(rows, { replacesAll: isAll });
        const told = JSON.stringify(notes);
        if (rows.length || isAll || told !== toldBefore) onTurns({ notes, isPartial: !mark });
        [toldBefore, tookMs] = [told, performance.now() - began];
        wanted = allTurns.length > all ? {} : { mark };
        if (!mark) continue;
      } catch (error) {
        if (isConnected) onTurns({ notes: [error.message] });
        toldBefore = null;
      }
      await untilThereMayBeMore(tookMs);
    }
  }

  return {
    isLive: true,
    start(onTurns) {
      listen();
      keepUp(onTurns);
    },
    async search(text) {
      const found = await ask("search", { text });
      return new Map(found.map(([key, words]) => [turnWithKey(key), words]));
    },
    details: (turn) => ask("turn", naming([turn])),
    requests(turn) {
      const session = sessionOf(turn);
      return ask("requests", naming(session.slice(0, session.indexOf(turn) + 1).slice(-2)));
    },
    context: (turn, stream) => ask("context", { ...naming([turn]), stream }),
    findings: async (turns) => (turns.length ? ask("why", naming(turns.slice(-about.mostTurnsJudged))) : []),
  };
}
