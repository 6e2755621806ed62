// Finds turns by their words, and marks those words in text.

const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** A turn must hold every word, in any case. Words in double quotes count as one. */
function parseQuery(text) {
  const words = [...text.matchAll(/"([^"]+)"|\S+/g)].map((found) => literal(found[1] ?? found[0]));
  return {
    each: words.map((word) => new RegExp(word, "i")),
    any: words.length ? new RegExp(`(${words.join("|")})`, "i") : null,
  };
}

function textsOf(turn) {
  const said = (turn.steps ?? []).flatMap((step) => [step.name, step.text, step.result]);
  return [...said.flat(), turn.error].filter((text) => typeof text === "string");
}

function isMatch(turn, query) {
  turn.searchable ??= [turn.prompt, turn.sid, turn.hash, turn.model, turn.outcome]
    .filter(Boolean)
    .concat(textsOf(turn));
  return query.each.every((word) => turn.searchable.some((text) => word.test(text)));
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
  return highlighted((start ? "…" : "") + text.slice(start, start + 200), query);
}
