// The turns that are running now. The panel has a fixed size, so nothing else moves for it.

import { button, fill, find, make, styled, withCode } from "./dom.js";
import { costCell, count, duration, promptOf } from "./figures.js";
import { oneLine } from "./text.js";
import { keyText, turnWithKey } from "./turns.js";

const CARDS_IN_SIGHT = 2;
const TICK_MS = 200;
const LONG_WAIT_MS = 10_000; // for an answer to begin

function laneView({ agent, model, text, tools, isStreaming }, isRunning) {
  const doing = isStreaming ? "calling" : "running";
  return make(
    "div.agent",
    make("p.clip.quiet", agent && make("b", agent), agent && model && " · ", model),
    make("div.words", make("p", text || (isStreaming && isRunning && make("span.quiet", "Waiting for the model…")))),
    isRunning && tools.length && make("p.clip.doing", `${doing} `, make("code", tools.join(", "))),
  );
}

/** Gives a function that takes the server's news. */
export function livePanel(about, { open, onChange }) {
  const section = find("#live");
  const [list, status] = [section.querySelector("ol"), section.querySelector("header span")];
  const cards = new Map();
  let timer = null;

  function newCard(key) {
    const title = button(".clip", () => turnWithKey(key) && open(turnWithKey(key)));
    const [figures, lanes] = [make("p.figures"), make("div.agents")];
    return { title, figures, lanes, node: list.appendChild(make("li", title, figures, lanes)) };
  }

  /** Returns for how long one agent's lane has been stalled, or 0. The others may be going on. */
  function stallOf({ isStreaming, hasBegun, last }) {
    const silent = Date.now() - last;
    return isStreaming && silent >= (hasBegun ? about.stallMs : LONG_WAIT_MS) ? silent : 0;
  }

  function drawHeading({ running, title, figures, node }) {
    const [turn, silent] = [turnWithKey(running.key), Math.max(0, Date.now() - running.last)];
    const stall = running.isRunning ? Math.max(0, ...running.lanes.map(stallOf)) : 0;
    const isStalled = stall > 0;
    const state = isStalled ? `stalled for ${duration(stall)}` : `last event ${(silent / 1000).toFixed(1)}s ago`;
    const prompt = running.prompt ?? (turn ? promptOf(turn) : "…");
    if (title.title !== prompt) {
      title.title = prompt;
      fill(title, oneLine(prompt));
    }
    fill(
      figures,
      make("bdi.clip", running.key[0]),
      make(isStalled ? "b.warning" : "span", running.isRunning ? state : "done"),
      turn?.cost != null && make("span", costCell(turn), running.isRunning && " so far"),
    );
    node.className = isStalled ? "stalled" : running.isRunning ? "running" : "done";
  }

  const drawHeadings = () => cards.forEach(drawHeading);

  /** Moves finished cards, which stay for a moment, behind running ones that would be out of sight. */
  function makeRoomForTheRunning() {
    if (list.matches(":hover")) return;
    for (const { node, running } of cards.values()) {
      styled(node, { order: running.isRunning || cards.size <= CARDS_IN_SIGHT ? 0 : 1 });
    }
  }

  function take({ running = [], problem }) {
    const before = runningKeys();
    const keys = new Set(running.map((each) => keyText(each.key)));
    for (const [key, card] of cards) {
      // Taking a finished card away would move the one that is being read.
      const waits = !card.running.isRunning && list.matches(":hover") && turnWithKey(card.running.key);
      if (keys.has(key) || waits) continue;
      cards.delete(key);
      card.node.remove();
    }
    for (const each of running) {
      const key = keyText(each.key);
      const card = cards.get(key) ?? cards.set(key, newCard(each.key)).get(key);
      card.running = each;
      fill(card.lanes, each.lanes.map((lane) => laneView(lane, each.isRunning)));
    }
    makeRoomForTheRunning();
    const atWork = running.filter((each) => each.isRunning).length;
    fill(status, problem ? "not following" : atWork ? `${count(atWork)} running` : "idle");
    section.dataset.state = problem ? "off" : atWork ? "busy" : "idle";
    const hint = problem ?? "Nothing is running. A turn appears here as soon as it starts.";
    fill(section.querySelector(".hint"), withCode(hint)).hidden = cards.size > 0;
    drawHeadings();
    if (!cards.size) timer = clearInterval(timer);
    else timer ??= setInterval(drawHeadings, TICK_MS);
    if (runningKeys() !== before) onChange();
  }

  const runningKeys = () => [...cards].filter(([, card]) => card.running.isRunning).map(([key]) => key).join();
  const isRunning = (turn) => cards.get(keyText(turn.key))?.running.isRunning;
  return { take, isRunning };
}
