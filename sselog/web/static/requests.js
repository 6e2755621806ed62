// What each call of a turn sent, and how that differs from the call before it.

import { contextView } from "./context.js";
import { fill, make } from "./dom.js";
import { cacheShare, count, counted, duration, percent } from "./figures.js";
import { disclosure, fieldsView, passage } from "./text.js";

const SHARED_NOUNS = { tools: "tool", system: "system block", messages: "message" };
const CHANGE_SIGNS = { added: "+", removed: "−", changed: "~", reordered: "~", moved: "~" };

export function callName({ purpose, agent, model, attempt }) {
  const owner = purpose && purpose !== "main" && [make("bdi", agent ?? "Side call"), ": "];
  return [owner, model, attempt > 1 && `, attempt ${attempt}`];
}

const placeText = ({ path, character }) => path + (character ? `, character ${count(character)}` : "");

function verdictOn(call) {
  const { against, apart, shared, sharedBytes, totalBytes, breaksAt, modelWas } = call.difference;
  const items = Object.keys(SHARED_NOUNS).filter((name) => shared[name]);
  const prefix = items.map((name) => counted(shared[name], SHARED_NOUNS[name])).join(", ") || "nothing";
  return [
    `Compared with ${against ?? "a call"}, sent ${duration(apart)} earlier.`,
    `Shared prefix: ${prefix} (${count(sharedBytes)} of ${counted(totalBytes, "byte")}).`,
    breaksAt
      ? `It ends at ${placeText(breaksAt)}, which was ${breaksAt.kind}.`
      : "It is all of the other request's prompt.",
    modelWas && `The model was ${modelWas}, and models share no cache.`,
  ].filter(Boolean).join(" ");
}

function changeView(change, query) {
  // White space may be the very difference.
  const side = (tag, text) =>
    text != null && passage(tag, text.replace(/[\t\n\r]/g, (space) => JSON.stringify(space).slice(1, -1)), query);
  const why = { reordered: ": its keys are in another order", moved: ": it was moved" }[change.kind] ?? false;
  const place = make("code", `${CHANGE_SIGNS[change.kind]} ${placeText(change)}`, why);
  return make("li", place, side("del", change.before), side("ins", change.after));
}

function differenceView(call, query) {
  if (!call.difference) return make("p.verdict", "There is no earlier request of its session to compare it with.");
  const { changes, moreChanges } = call.difference;
  return [
    make("p.verdict", verdictOn(call), !changes.length && " Nothing changed."),
    make("ul.changes", changes.map((change) => changeView(change, query))),
    moreChanges && make("p.gap", `${counted(moreChanges, "more change")} left out`),
  ];
}

/** A member of a request is its key, whether it is a list, and the ranges of its pieces. */
function memberView([key, isList, ranges], pieces, query) {
  const own = ranges.flatMap(([start, end]) => pieces.slice(start, end));
  if (!key) return fieldsView(own[0], query);
  const pieceView = (name, fields) => {
    const start = fields.slice(0, 4).map(([, text]) => [text].flat()[0].slice(0, 120));
    const summary = [make("code", name), make("span.clip.quiet", start.join(" · "))];
    return disclosure(".piece", summary, () => fieldsView(fields, query));
  };
  if (!isList) return pieceView(key, own[0]);
  const summary = [make("code", key), make("span.quiet", count(own.length))];
  return disclosure(".member", summary, () => own.map((fields, n) => pieceView(`[${n}]`, fields)));
}

function callView(call, pieces, query, contextOf) {
  const cached = call.cacheRead != null && `, ${percent(cacheShare([call]))} cached`;
  const summary = [
    make("span.clip", callName(call)),
    make("span.quiet", call.input != null && [`${count(call.input)} in`, cached]),
    call.difference?.warns && make("span.warning", "prefix changed"),
    make("code.quiet", call.id),
  ];
  return disclosure(".call", summary, () => {
    if (!call.members) return make("p.gap", `The request is not here: ${call.whyNot}.`);
    const context = make("div.filling");
    contextOf?.(call).then(
      (found) => fill(context, contextView(found)),
      (error) => fill(context, make("p.quiet", error.message)),
    );
    return [differenceView(call, query), call.members.map((member) => memberView(member, pieces, query)), context];
  });
}

export function requestsView(turn, source, query) {
  const contextOf = source.context && ((call) => source.context(turn, call.id));
  return disclosure(".requests", "What each call sent", async () => {
    const { requests, pieces } = await source.requests(turn);
    const gap = "Some requests are left out of this page; sselog request prints any.";
    const calls = requests.calls.map((call) => callView(call, pieces, query, contextOf));
    if (calls.length === 1) calls[0].firstChild.click();
    return [requests.leftOut && make("p.gap", gap), calls.length || requests.leftOut ? calls : "No request was recorded."];
  });
}
