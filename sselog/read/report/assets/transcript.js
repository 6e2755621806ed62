// The panel with one turn: its figures, its streams and tools, and what was said.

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

/** In words, for those who cannot see the bar. */
function phaseSummary(phase) {
  const spans = spansOf(phase).filter(([name]) => name !== "failed");
  return spans.map(([name, start, end]) => `${name} ${duration(end - start)}`).join(", ");
}

function waterfall(turn) {
  if (!turn.phases) return make("p.gap", "Its streams and tools are left out of this page.");
  const length = lengthOf(turn);
  const rows = turn.phases.map((phase) => {
    const bar = Object.assign(track([phase], length), { role: "img" });
    bar.title = bar.ariaLabel = phaseSummary(phase);
    const ending = phase.outcome && phase.outcome !== "complete" && outcomeBadge(phase.outcome);
    const name = make("span.label", make("span.clip", phaseName(phase)), ending);
    return make("li", name, bar, make("span.quiet", duration(phase.end - phase.start)));
  });
  return rows.length && make("ol.waterfall", rows);
}

/** A failure's text is its outcome, and after a colon its reason. */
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
  if (!step.kind.endsWith("_call")) return speech(step.text, query);
  return [
    step.fields ? fieldsView(step.fields, query) : step.text && passage("pre", step.text, query),
    step.result != null && [make("h3", "Result"), passage("pre", step.result || "(empty)", query)],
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

/** The head of a sub-agent's steps, or a side call. Its figures are of its own calls. */
function branchView({ kind, text, figures }, query) {
  const { model, outcome, calls, took, input, cached, output, cost } = figures;
  const about = [
    model,
    calls > 1 && counted(calls, "call"),
    duration(took),
    input != null && `${count(input)} in`,
    cached && `${percent(cached)} cached`,
    output != null && `${count(output)} out`,
    cost != null && dollars(cost),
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

/** A step lies in the latest branch of its depth. */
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

function turnView(turn, query, { pieces, narrowTo }) {
  // One failed call is told by the outcome, unless that is complete.
  const failedCalls = turn.failedCalls > (turn.outcome === "complete" ? 0 : 1) && counted(turn.failedCalls, "failed call");
  const facts = make(
    "dl.facts",
    fact("Outcome", outcomeBadge(turn.outcome), failedCalls && make("span.quiet", ` ${failedCalls}`)),
    fact("First token", duration(turn.first)),
    fact("Answer began", duration(turn.wait)),
    fact("Longest gap", duration(turn.stall)),
    fact("Took", duration(turn.took)),
    fact("Model", turn.model ?? UNKNOWN),
    fact("Tokens in", count(turn.input)),
    fact("Cached", percent(turn.cached)),
    fact("Tokens out", count(turn.output)),
    fact("Cost", make("span.figure", dollars(turn.cost)), turn.note && make("span.quiet", ` ${turn.note}`)),
  );
  const steps = [
    ...(turn.steps ?? [
      { kind: "prompt", text: promptOf(turn) },
      { kind: "gap", text: "The transcript is left out of this page; sselog show prints it." },
    ]),
  ];
  if (isIncomplete(turn) && !steps.some((step) => step.kind === "failure" && !step.retried && !step.depth)) {
    const ending = [turn.outcome, turn.error].filter(Boolean).join(": ");
    steps.push(turn.outcome === "unfinished" && !turn.error
      ? { kind: "note", text: OUTCOMES.get(turn.outcome)[2] }
      : { kind: "failure", text: ending });
  }
  if (turn.dropped) {
    steps.push({ kind: "gap", text: `The recorder dropped ${counted(turn.dropped, "record")}.` });
  }
  if (!steps.length) steps.push({ kind: "gap", text: "Nothing was said in this turn." });
  const ids = make(
    "dl.ids",
    fact("Began", new Date(turn.time).toISOString()),
    fact("Session", turn.sid),
    fact("Flow", turn.flow),
    turn.hash && fact("Hash", turn.hash),
  );
  const tags = [...turn.tags].map((tag) =>
    Object.assign(tagButton(tag, () => narrowTo(tag)), { title: "Show the turns with this tag" }),
  );
  const requests = requestsView(turn, pieces, query);
  return [facts, tags.length && make("p.tags", tags), waterfall(turn), requests, treeView(steps, query), ids];
}

/** Gives a function that shows a turn, or none. The arrows walk through the turn's session. */
function transcriptPanel(go, context) {
  const [dialog, body] = [find("#transcript"), find("#transcript-body")];
  let [turn, opening, isSecondClick] = [null, null, false];

  function walk(by) {
    const next = turn.session[turn.place + by];
    if (next) go({ turn: next.address }, { replace: true });
  }
  const close = () => go({ turn: "" });

  find("#previous").onclick = () => walk(-1);
  find("#next").onclick = () => walk(1);
  find("#close").onclick = close;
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

  return (wanted, query) => {
    if (!(turn = wanted)) return dialog.close();
    const when = make("span.quiet", make("bdi", shortSid(turn.sid)), ` · ${secondOf(turn.time)}`);
    fill(find("#transcript-title"), `Turn ${turn.turn} `, when);
    const takesFocus = !dialog.open || body.contains(document.activeElement);
    fill(body, turnView(turn, query, context));
    find("#previous").ariaDisabled = turn.place === 0;
    find("#next").ariaDisabled = turn === turn.session.at(-1);
    if (!dialog.open) dialog.showModal();
    if (takesFocus) body.focus();
    body.scrollTop = 0;
    body.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  };
}
