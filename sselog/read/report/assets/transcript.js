// The panel with one turn: its figures, its streams and tools, and what was said.

const STEP_TITLES = {
  prompt: "Prompt",
  reasoning: "Reasoning",
  text: "Answer",
  refusal: "Refusal",
  tool_call: "Tool call",
  provider_call: "Tool run by the provider",
  choice: "Further answer",
  failure: "Failure",
  instruction: "Instruction",
  side: "Side call",
};

function phaseName(phase) {
  if (phase.kind === "tool") return `Tool ${phase.name ?? "time"}`;
  if (phase.kind === "served") return "Served stream";
  const owner = phase.purpose ? `${phase.agent ?? "Side call"}: ` : "";
  const name = owner + (phase.name ?? (phase.kind === "speech" ? "Answer" : "Stream"));
  return phase.attempt > 1 ? `${name}, attempt ${phase.attempt}` : name;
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

/** A text is a string, or its start, the number of characters left out, and its end. */
function passage(selector, text, query) {
  const gap = (number) => make("span.gap", `${counted(number, "character")} left out`);
  const parts = [text].flat();
  return make(selector, parts.map((part) => (part.length >= 0 ? highlighted(part, query) : gap(part))));
}

function stepView(step, query) {
  if (step.kind === "gap" || step.kind === "note") return make("p.gap", step.text);
  const title = make(
    "h3",
    step.agent && step.kind === "text" ? "Reply" : STEP_TITLES[step.kind],
    step.name && make("code", highlighted(step.name, query)),
    step.agent && make("span", `in the sub-agent ${step.agent}`),
    step.retried && make("span", "in an attempt that was retried"),
  );
  const body =
    step.kind.endsWith("_call")
      ? [
          step.text && passage("pre", step.text, query),
          step.result != null && [make("h3", "Result"), passage("pre", step.result || "(empty)", query)],
        ]
      : Object.assign(passage("div.said", step.text, query), { dir: "auto" });
  const marks = (step.retried ? ".retried" : "") + (step.agent || step.kind === "side" ? ".aside" : "");
  return make(`section.step.is-${step.kind}${marks}`, title, body);
}

function turnView(turn, query) {
  const facts = make(
    "dl.facts",
    fact("Outcome", outcomeBadge(turn.outcome)),
    fact("First token", duration(turn.first)),
    fact("Longest gap", duration(turn.stall)),
    fact("Took", duration(turn.took)),
    fact("Model", turn.model ?? UNKNOWN),
    fact("Tokens in", count(turn.input)),
    fact("Tokens out", count(turn.output)),
    fact("Cost", dollars(knownCost([turn])), turn.unpriced && make("span.quiet", ` ${unpricedNote([turn])}`)),
  );
  const steps = [
    ...(turn.steps ?? [
      { kind: "prompt", text: promptOf(turn) },
      { kind: "gap", text: "The transcript is left out of this page; sselog show prints it." },
    ]),
  ];
  if (turn.error && !steps.some((step) => step.kind === "failure")) {
    steps.push({ kind: "failure", text: turn.error });
  }
  if (turn.dropped) {
    steps.push({ kind: "gap", text: `The recorder dropped ${counted(turn.dropped, "record")}.` });
  }
  if (!steps.length) steps.push({ kind: "gap", text: "Nothing was said in this turn." });
  const ids = make(
    "dl.ids",
    fact("Began", new Date(turn.time).toISOString()),
    fact("Session", turn.sid),
    turn.hash && fact("Hash", turn.hash),
  );
  return [facts, waterfall(turn), steps.map((step) => stepView(step, query)), ids];
}

/** Gives a function that opens a turn, with the list that the arrows then walk through. */
function transcriptPanel() {
  const [dialog, body] = [find("#transcript"), find("#transcript-body")];
  let [turns, at, query] = [[], 0, null];

  function show(index) {
    const turn = turns[index];
    if (!turn) return;
    at = index;
    const when = make("span.quiet", `${shortSid(turn.sid)} · ${secondOf(turn.time)}`);
    fill(find("#transcript-title"), `Turn ${turn.turn} `, when);
    fill(body, turnView(turn, query));
    find("#previous").ariaDisabled = at === 0;
    find("#next").ariaDisabled = at === turns.length - 1;
    if (!dialog.open) {
      dialog.showModal();
      body.focus();
    }
    body.scrollTop = 0;
    body.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  find("#previous").onclick = () => show(at - 1);
  find("#next").onclick = () => show(at + 1);
  find("#close").onclick = () => dialog.close();
  dialog.onmousedown = ({ target }) => target === dialog && dialog.close();
  dialog.onkeydown = (event) => {
    if (/Left|Right/.test(event.key) && arrowStep(event)) show(at + arrowStep(event));
  };

  return (turn, among, newQuery) => {
    [turns, query] = [among, newQuery];
    show(turns.indexOf(turn));
  };
}
