// The search box means what `--grep` does: this very text, in any case.

import { make } from "./dom.js";
import { allTurns, isNamedBy } from "./turns.js";

export function patternFor(text) {
  return text ? new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu") : null;
}

/** `query` is such a pattern, or null. */
export function highlighted(text, query) {
  if (!query) return text;
  return text.split(query).map((part, n) => (n % 2 ? make("mark", part) : part));
}

/** `user_id=3` is a tag, as `--tag` takes it, if some turn has that key. */
export function tagIn(text) {
  const [, key, value] = text.match(/^([^=]+)=(.*)$/) ?? [];
  return key && allTurns.some((turn) => turn.tags.has(key)) ? [key, value] : null;
}

/** Gives the words around a match for each turn that is found. One that its id names has none. */
export async function turnsFound(source, text) {
  const tag = tagIn(text);
  const isMeant = tag
    ? (turn) => turn.tags.get(tag[0]) === tag[1]
    : (turn) => turn.sid === text || isNamedBy(turn, text);
  const named = allTurns.filter(isMeant).map((turn) => [turn, null]);
  return new Map([...named, ...(tag ? [] : await source.search(text))]);
}
