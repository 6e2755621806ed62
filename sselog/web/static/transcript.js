// The panel with one turn: its figures, its streams and tools, and what was said.

import { TAG_PREFIX } from "./address.js";
import { arrowStep, fact, fill, find, keepingFocus, make, untilClickIsOver } from "./dom.js";
import {
  cacheShare,
  costText,
  counted,
  duration,
  isIncomplete,
  outcomeBadge,
  OUTCOMES,
  percent,
  promptOf,
  secondOf,
  tokensText,
  UNKNOWN,
} from "./figures.js";
import { editView, folded, markdownView } from "./markup.js";
import { filterButton } from "./menus.js";
import { callName, requestsView } from "./requests.js";
import { highlighted } from "./search.js";
import { unpricedNote } from "./summary.js";
import { fieldsView, passage, speech } from "./text.js";
import { lengthOf, spansOf, track } from "./timeline.js";
import { addressOfTurn, flowOf, numberOf, sessionOf } from "./turns.js";

const DOUBLE_CLICK_MS = 700; // where the browser does not count the clicks
const STEP_TITLES = {
  prompt: "Prompt",
  reasoning: "Reasoning",
  text: "Answer",
  refusal: "Refusal",
  tool_call: "Tool call",
  provider_call: "Tool run by the provider",
  choice: "Further answer",
  failure: "Ended early",
  instruction: "Instruction",
};

function phaseName(phase) {
  if (phase.kind === "tool") return ["Tool ", make("bdi", phase.name ?? "time")];
  if (phase.kind === "served") return "Served stream";
  return callName({ ...phase, model: phase.name ?? (phase.kind === "speech" ? "Answer" : "Stream") });
}

/** Describes a phase in words, for those who cannot see its bar. */
function phaseSummary(phase) {
  const spans = spansOf(phase).filter(([name]) => name !== "failed");
  return spans.map(([name, start, end]) => `${name} ${duration(end - start)}`).join(", ");
}

function phaseFigures(phase) {
  const cached = cacheShare([phase]);
  return [
    duration(phase.end - phase.start),
    phase.input != null && `${tokensText(phase, "input")} in`,
    cached && `${percent(cached)} cached`,
    phase.output != null && `${tokensText(phase, "output")} out`,
    phase.cost != null && costText(phase),
  ].filter(Boolean).join(" · ");
}

function waterfall(turn, phases) {
  if (!phases) return make("p.gap", "Its streams and tools are left out of this page.");
  const length = lengthOf(turn, phases);
  const rows = phases.map((phase) => {
    const bar = Object.assign(track([phase], length), { role: "img" });
    bar.title = bar.ariaLabel = phaseSummary(phase);
    const ending = phase.outcome && phase.outcome !== "complete" && outcomeBadge(phase.outcome);
    const name = make("span.label", make("span.clip", phaseName(phase)), ending);
    return make("li", name, bar, make("span.quiet", phaseFigures(phase)));
  });
  return rows.length && make("ol.waterfall", rows);
}

/** Draws a failure, whose text is its outcome and, after a colon, its reason. */
function failureView(text, query) {
  const [start, ...rest] = [text].flat();
  const [outcome] = start.split(": ", 1);
  const [, , words] = OUTCOMES.get(outcome) ?? [];
  if (!words) return speech(text, query);
  const reason = start.slice(outcome.length + 2);
  return [make("p.said", words), reason && passage("pre", [reason, ...rest], query)];
}

function stepBody(step, query) {
  if (step.kind === "failure") return failureView(step.text, query);
  if (step.markdown) return markdownView(step.markdown, query);
  if (step.kind === "text") return speech(step.text, query);
  if (!step.kind.endsWith("_call")) return folded(speech(step.text, query));
  const heading = step.hasFailed ? make("h3.bad", "It failed") : make("h3", "Result");
  return [
    step.fields ? folded(fieldsView(step.fields, query)) : step.text && folded(passage("pre", step.text, query)),
    step.edit && folded(editView(step.edit, query), step.edit.length),
    step.result != null && [heading, folded(passage("pre", step.result || "(empty)", query))],
  ];
}

function stepView(step, query) {
  if (step.kind === "gap" || step.kind === "note") return make("p.gap", step.text);
  const title = make(
    "h3",
    step.depth && step.kind === "text" ? "Reply" : STEP_TITLES[step.kind],
    step.name && make("code", highlighted(step.name, query)),
    step.cutOff && make("span.warning", "cut off: its arguments are not whole"),
    step.retried && make("span", "in an attempt that was retried"),
  );
  return make(`section.step.is-${step.kind}${step.retried ? ".retried" : ""}`, title, stepBody(step, query));
}

/** Draws the head of a sub-agent's steps, or a side call, with the figures of its own calls. */
function branchView({ kind, text, figures }, query) {
  const { model, outcome, calls, took, input, cached, output, cost } = figures;
  const about = [
    model,
    calls > 1 && counted(calls, "call"),
    duration(took),
    input != null && `${tokensText(figures, "input")} in`,
    cached && `${percent(cached)} cached`,
    output != null && `${tokensText(figures, "output")} out`,
    cost != null && costText(figures),
    unpricedNote([figures]),
  ];
  const summary = make(
    "summary",
    kind === "side" ? make("b", "Side call") : make("b", "Sub-agent ", passage("bdi", text, query)),
    outcome !== "complete" && outcomeBadge(outcome),
    make("span.quiet", about.filter(Boolean).join(" · ")),
  );
  return Object.assign(make("details.branch", summary, kind === "side" && text && speech(text, query)), { open: true });
}

/** Nests the steps, each in the latest branch of its depth. */
function treeView(steps, query) {
  const open = [make("div.steps")];
  for (const step of steps) {
    const depth = (step.depth ?? 0) - (step.figures ? 1 : 0);
    open.length = Math.min(open.length, depth + 1);
    // Where steps are left out, the head of a sub-agent may be among them.
    while (open.length <= depth) open.push(open.at(-1).appendChild(make("div.branch")));
    const node = open.at(-1).appendChild(step.figures ? branchView(step, query) : stepView(step, query));
    if (step.figures) open.push(node);
  }
  return open[0];
}

function factsView(turn, isRunning) {
  const note = unpricedNote([turn]);
  // One failed call is told by the outcome, unless that is complete.
  const failedCalls = turn.failedCalls > (turn.outcome === "complete" ? 0 : 1) && counted(turn.failedCalls, "failed call");
  return make(
    "dl.facts",
    fact("Outcome", outcomeBadge(isRunning ? "running" : turn.outcome), failedCalls && make("span.quiet", ` ${failedCalls}`)),
    fact("First token", duration(turn.first)),
    fact("Answer began", duration(turn.wait)),
    fact("Longest stall", duration(turn.stall)),
    fact("Took", duration(turn.took)),
    fact("Model", turn.model ?? UNKNOWN),
    fact("Tokens in", tokensText(turn, "input")),
    fact("Cached", percent(turn.cached)),
    fact("Tokens out", tokensText(turn, "output")),
    fact("Cost", make("span.figure", costText(turn)), note && make("span.quiet", ` ${note}`)),
  );
}

/** Returns the transcript's steps, and after them what has to be said about the turn as a whole. */
function stepsToShow(turn, details, isRunning) {
  const steps = [
    ...(details.steps ?? [
      { kind: "prompt", text: promptOf(turn) },
      { kind: "gap", text: "The transcript is left out of this page; sselog show prints it." },
    ]),
  ];
  const showsItsFailure = steps.some((step) => step.kind === "failure" && !step.retried && !step.depth);
  if (isIncomplete(turn) && !isRunning && !showsItsFailure) {
    const ending = [turn.outcome, turn.error].filter(Boolean).join(": ");
    steps.push(turn.outcome === "unfinished" && !turn.error
      ? { kind: "note", text: OUTCOMES.get(turn.outcome)[2] }
      : { kind: "failure", text: ending });
  }
  if (turn.dropped) {
    steps.push({ kind: "gap", text: `The recorder dropped ${counted(turn.dropped, "record")}.` });
  }
  if (turn.isGuessed) steps.push({ kind: "note", text: "sselog has guessed that some of these calls belong together." });
  if (!steps.length) steps.push({ kind: "gap", text: "Nothing was said in this turn." });
  return steps;
}

function turnView(turn, details, query, { source, go, isRunning }) {
  const facts = factsView(turn, isRunning);
  const steps = stepsToShow(turn, details, isRunning);
  const ids = make(
    "dl.ids",
    fact("Began", new Date(turn.time).toISOString()),
    fact("Session", turn.sid),
    fact("Flow id", flowOf(turn)),
    turn.hash && fact("Hash", turn.hash),
  );
  const filters = [["session", turn.sid], ...[...turn.tags].map(([key, value]) => [TAG_PREFIX + key, value])];
  const tags = filters.map(([name, value]) => {
    const narrow = () => go({ [name]: value, page: "", turn: "" });
    return Object.assign(filterButton(name, value, narrow), { title: "Show all such turns" });
  });
  const requests = requestsView(turn, source, query);
  return [
    make("div.about", facts, make("p.tags", tags), waterfall(turn, details.phases), requests),
    make("div.story", treeView(steps, query), ids),
  ];
}

/** Gives a function that shows a turn, or none. The arrows walk through the turn's session. */
export function transcriptPanel(go, source, isRunning) {
  const [dialog, body] = [find("#transcript"), find("#transcript-body")];
  let [turn, drawn, opening, isSecondClick] = [null, null, null, false];
  let questions = 0; // Only the latest one's answer is drawn.
  let holdsErasedText = false;

  function walk(by) {
    const session = sessionOf(turn);
    const next = session[session.indexOf(turn) + by];
    if (next) go({ turn: addressOfTurn(next) }, { replace: true });
  }
  const close = () => go({ turn: "" });

  find("#previous").onclick = () => walk(-1);
  find("#next").onclick = () => walk(1);
  find("#close").onclick = close;
  find("#copy").onclick = async ({ target }) => {
    const copied = navigator.clipboard?.writeText(location.href) ?? Promise.reject();
    fill(target, await copied.then(() => "Copied", () => "Not allowed"));
    setTimeout(() => fill(target, "Copy link"), 1500);
  };
  dialog.oncancel = close;
  dialog.onclose = () => dialog.open || close();
  dialog.addEventListener("mousedown", ({ target }) => target === dialog && close());
  dialog.addEventListener("keydown", (event) => {
    if (/Left|Right/.test(event.key) && arrowStep(event)) walk(arrowStep(event));
  });
  // The second half of a double click on a turn lands on the panel, and means nothing there.
  function ignoreSecondClick(event) {
    if (event.type === "mousedown") {
      const isInPlace = opening && Math.hypot(event.x - opening.x, event.y - opening.y) < 8;
      isSecondClick = isInPlace && (event.detail > 1 || event.timeStamp - opening.timeStamp < DOUBLE_CLICK_MS);
      opening = dialog.open ? null : event;
    }
    if (!(dialog.open && isSecondClick && event.detail)) return;
    event.preventDefault();
    event.stopPropagation();
  }
  for (const type of ["mousedown", "click"]) addEventListener(type, ignoreSecondClick, true);

  function drawHeader() {
    const session = sessionOf(turn);
    const when = make("span.quiet", make("bdi", turn.sid), ` · ${secondOf(turn.time)}`);
    fill(find("#transcript-title"), `Turn ${numberOf(turn)} `, when);
    find("#previous").ariaDisabled = turn === session[0];
    find("#next").ariaDisabled = turn === session.at(-1);
  }

  /** Draws a turn that has gone on, and keeps it as the reader left it: scrolled, unfolded and focused. */
  function redraw([about, story], { keepsRequests }) {
    // A fold belongs to its step, since an earlier step may get one when its result comes.
    const foldsOf = (root) => [...root.querySelectorAll(".step")].map((step) => [...step.querySelectorAll("details")]);
    const [folds, branches] = [foldsOf(body), body.querySelectorAll("details.branch")];
    const openLike = (before) => (each, n) => (each.open = before?.[n]?.open ?? each.open);
    foldsOf(story).forEach((own, step) => own.forEach(openLike(folds[step])));
    story.querySelectorAll("details.branch").forEach(openLike(branches));
    const scrollers = () => [body, ...body.querySelectorAll(".about, .waterfall")];
    const scrolled = scrollers().map((each) => each.scrollTop);
    const requests = keepsRequests && body.querySelector(".requests[open]");
    function replace() {
      if (requests) about.querySelector(".requests").replaceWith(requests);
      fill(body, about, story);
    }
    keepingFocus(body, replace, "button, summary");
    scrollers().forEach((each, n) => (each.scrollTop = scrolled[n] ?? 0));
  }

  return async (wanted, query, { mayBeErased = false } = {}) => {
    const isSame = wanted === turn;
    turn = wanted;
    if (!turn) {
      dialog.close();
      return fill(body);
    }
    holdsErasedText ||= mayBeErased && isSame;
    const state = JSON.stringify([turn, String(query), isRunning(turn)]);
    if (isSame && !holdsErasedText && (state === drawn || !getSelection().isCollapsed)) return;
    drawn = state;
    const question = ++questions;
    const takesFocus = !isSame && (!dialog.open || body.contains(document.activeElement));
    drawHeader();
    if (!isSame) fill(body, make("p.quiet", "Loading…"));
    if (!dialog.open) dialog.showModal();
    if (takesFocus) body.focus();
    const details = await source.details(turn).catch((error) => ({ error }));
    if (isSame) await untilClickIsOver();
    if (question !== questions || turn !== wanted) return;
    const [isDrawn, keepsRequests] = [body.querySelector(".story"), !holdsErasedText];
    holdsErasedText = false;
    if (details.error) {
      drawn = null; // so that the next news asks again
      if (isDrawn && keepsRequests) return;
      details.steps = [{ kind: "gap", text: details.error.message }];
    }
    const parts = turnView(turn, details, query, { source, go, isRunning: isRunning(turn) });
    if (isDrawn) return redraw(parts, { keepsRequests });
    fill(body, parts).scrollTop = 0;
    body.querySelector("mark")?.scrollIntoView({ block: "center" });
  };
}
