// The live page's source of turns: the server of `sselog ui`.

import { untilClickIsOver } from "./dom.js";
import { allTurns, sessionOf, takeRows, turnWithKey } from "./turns.js";

const FIRST_TURNS = 200;
const LEAST_PAUSE_MS = 500; // between two looks at the index
const LONGEST_PAUSE_MS = 10_000; // for changes that write no record, such as pruning
const NO_SERVER = "The server is not answering. The page goes on when `sselog ui` runs again.";
const NEW_TOKEN = "The server has a new token. Open the address that `sselog ui` has printed.";

class NoAnswerError extends Error {}

async function ask(question, about) {
  const options = { method: "POST", body: JSON.stringify(about) };
  const response = await fetch(`/${question}${location.search}`, options).catch(() => {
    throw new NoAnswerError("The server is not answering.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const naming = (turns) => ({ keys: turns.map((turn) => turn.key), since: turns[0].time });
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

export function servedSource(about, onNews) {
  let [records, hasGrown, isConnected] = [null, false, false];
  let news = null;

  /** Listens for news while the tab is visible. A browser makes only six connections to a server. */
  function listenWhileSeen() {
    news?.close();
    isConnected = false;
    if (document.hidden) return;
    news = new EventSource(`/news${location.search}`);
    news.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      hasGrown ||= message.records !== records || !isConnected;
      [records, isConnected] = [message.records, true];
      onNews(message);
    };
    news.onerror = () => {
      isConnected = false;
      onNews({ problem: news.readyState === EventSource.CLOSED ? NEW_TOKEN : NO_SERVER });
    };
  }

  async function untilThereMayBeMore(lastTookMs) {
    await pause(Math.max(LEAST_PAUSE_MS, Math.min(4 * lastTookMs, LONGEST_PAUSE_MS)));
    const deadline = Date.now() + LONGEST_PAUSE_MS;
    while (!isConnected || (!hasGrown && Date.now() < deadline)) await pause(100);
    hasGrown = false;
  }

  /** Fetches the latest turns first, to fill the screen, then all of them, and from then on what changes. */
  async function keepUp(onTurns) {
    let [wanted, notesBefore] = [{ last: FIRST_TURNS }, null];
    for (;;) {
      let tookMs = 0;
      try {
        const { rows, mark, isAll, count: all, notes, source: name } = await ask("rows", wanted);
        await untilClickIsOver();
        const began = performance.now();
        takeRows(rows, { replacesAll: isAll });
        const notesText = JSON.stringify(notes);
        // Waiting for it keeps searches from piling up while the log grows.
        if (rows.length || isAll || notesText !== notesBefore) await onTurns({ notes, name, isAll, isPartial: !mark });
        [notesBefore, tookMs] = [notesText, performance.now() - began];
        const hasLostTurns = !isAll && allTurns.length > all;
        wanted = hasLostTurns ? {} : { mark };
        if (!mark || hasLostTurns) continue;
      } catch (error) {
        if (!(error instanceof NoAnswerError)) await onTurns({ notes: [error.message] });
        notesBefore = null;
      }
      await untilThereMayBeMore(tookMs);
    }
  }

  return {
    isLive: true,
    start(onTurns) {
      listenWhileSeen();
      document.addEventListener("visibilitychange", listenWhileSeen);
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
