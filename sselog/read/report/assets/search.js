// Finds turns by their words, and marks those words in text.

const SHORTEST_HASH = 6;
// Phones and word processors curl quotes. A phrase that is not closed yet runs to the end.
const PHRASE_OR_WORD = /["“”„«»]([^"“”„«»]*)["“”„«»]?|‘(.*?)(?:’(?!\S)|$)|[^\s"“”„«»]+/g;

function patternOf(word) {
  // A number is not found inside a longer one, nor inside a hash.
  if (/^\d+$/.test(word)) return `(?<![\\da-f])${word}(?![\\da-f])`;
  const literal = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return literal.replace(/['‘’]/g, "['‘’]").replace(/\s+/g, "\\s+");
}

/** A turn must hold every word, in any case. Words in quotes count as one. */
function parseQuery(text) {
  const found = [...text.matchAll(PHRASE_OR_WORD)];
  const words = found.map(([word, ...phrases]) => (phrases[0] ?? phrases[1] ?? word).trim()).filter(Boolean);
  return {
    each: words.map((word) => [word.toLowerCase(), new RegExp(patternOf(word), "i")]),
    any: words.length ? new RegExp(`(${words.map(patternOf).join("|")})`, "i") : null,
  };
}

function textsOf(turn) {
  const said = (turn.steps ?? []).map((step) => [step.name, step.text, step.fields, step.result]);
  return [...said.flat(4), turn.error].filter((text) => typeof text === "string");
}

function isNamedBy(turn, word) {
  if (word.includes("__turn_")) return turn.flow.toLowerCase().endsWith(word);
  if (word.length < SHORTEST_HASH) return false;
  return turn.hash?.startsWith(word) || turn.calls.some((call) => call.id === word);
}

function isMatch(turn, query) {
  turn.searchable ??= [turn.prompt, turn.sid, turn.model, turn.outcome]
    .filter(Boolean)
    .concat([...turn.tags].map(tagText), textsOf(turn));
  return query.each.every(
    ([word, pattern]) => isNamedBy(turn, word) || turn.searchable.some((text) => pattern.test(text)),
  );
}

function highlighted(text, query) {
  if (!query.any) return text;
  return text.split(query.any).map((part, n) => (n % 2 ? make("mark", part) : part));
}

/** The words around a match that the prompt's start does not show. */
function excerpt(turn, query) {
  if (!query.any || query.any.test(promptOf(turn).slice(0, 40))) return null;
  const text = textsOf(turn).find((each) => query.any.test(each));
  if (!text) return null;
  const start = Math.max(0, text.search(query.any) - 12);
  return (start ? "…" : "") + text.slice(start, start + 200);
}
