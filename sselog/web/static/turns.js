// All the turns that the page knows, oldest first, and the ids that name them.

import { cacheShare } from "./figures.js";

const SHORTEST_HASH = 6;

export const allTurns = [];
const turnsByKey = new Map();

export const keyText = (key) => key.join("\n");
export const turnWithKey = (key) => turnsByKey.get(keyText(key));
export const flowOf = (turn) => `${turn.sid}__turn_${turn.key[2]}`;
const refOf = (turn) => `${flowOf(turn)}__${turn.key[1]}`;
export const numberOf = (turn) => (turn.place ? `#${turn.place}` : turn.key[2]);

/** Takes new and changed rows. A turn stays the same object, so whatever shows it is up to date. */
export function takeRows(rows, { replacesAll }) {
  const earlier = replacesAll ? new Map(turnsByKey) : turnsByKey;
  if (replacesAll) {
    turnsByKey.clear();
    allTurns.length = 0;
  }
  for (const row of rows) {
    const key = keyText(row.key);
    const before = earlier.get(key);
    for (const name in before) before[name] = undefined;
    const turn = before ? Object.assign(before, row) : row;
    turn.sid = row.key[0];
    turn.tags = new Map(row.tags);
    turn.cached = cacheShare([turn]);
    if (!turnsByKey.has(key)) allTurns.push(turn);
    turnsByKey.set(key, turn);
  }
  allTurns.sort((a, b) => a.time - b.time);
}

export const sessionOf = (turn) => allTurns.filter((each) => each.sid === turn.sid);

/** Returns whether this id is the turn's hash or the start of it, its flow id or its `turn_ref`. */
export function isNamedBy(turn, id) {
  if (id.includes("__turn_")) return id === flowOf(turn) || id === refOf(turn);
  return id.length >= SHORTEST_HASH && Boolean(turn.hash?.startsWith(id.toLowerCase()));
}

export const turnNamed = (id) => (id ? allTurns.findLast((turn) => isNamedBy(turn, id)) : undefined);

/** Returns the shortest of a turn's ids that leads back to it. */
export const addressOfTurn = (turn) =>
  [turn.hash?.slice(0, 12), flowOf(turn)].find((id) => turnNamed(id) === turn) ?? refOf(turn);
