// What filled one call's context window, as `sselog show --context` tells it.

import { make, styled } from "./dom.js";
import { count, percent, total } from "./figures.js";

const PART_TITLES = {
  system: "System prompt",
  tools: "Tool definitions",
  results: "Tool results",
  files: "Files",
  prompts: "History: prompts",
  answers: "History: answers",
  reminders: "History: system messages",
  other: "Not in the request",
};
const MOST_NAMED_PARTS = 5;

export function contextView({ parts }) {
  const all = total(parts, "tokens");
  const row = (selector, title, tokens) =>
    make(
      selector,
      make("span.clip", title),
      make("span.track", styled(make("i.streaming"), { start: 0, share: tokens / all })),
      make("span.quiet", `${count(tokens)} · ${percent(tokens / all)}`),
    );
  const kinds = [...Map.groupBy(parts, (part) => part.kind)];
  kinds.sort(([, a], [, b]) => total(b, "tokens") - total(a, "tokens"));
  const rows = kinds.map(([kind, own]) => [
    row("li", PART_TITLES[kind] ?? kind, total(own, "tokens")),
    own.filter((part) => part.name).slice(0, MOST_NAMED_PARTS).map((part) => row("li.inner", part.name, part.tokens)),
  ]);
  return [make("p.quiet", "What filled its context, in tokens shared out by size:"), make("ol.context", rows)];
}
