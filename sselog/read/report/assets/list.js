// The table of turns.

const TURNS_PER_PAGE = 50;

function outcomeCell(turn) {
  const retries = turn.retries && make("span.quiet", ` ↻${turn.retries}`);
  if (retries) retries.title = counted(turn.retries, "retry", "retries");
  return [outcomeBadge(turn.outcome), retries];
}

function turnList(go) {
  let query;
  function promptCell(turn) {
    const found = excerpt(turn, query);
    const opener = button(".clip", null, oneLine(promptOf(turn), query));
    return [opener, found && make("p.clip.quiet", oneLine(found, query))];
  }
  const draw = sortableTable(find("#turns"), {
    columns: [
      { key: "time", title: "Time", format: secondOf },
      { key: "sid", title: "Session", format: shortSid, isText: true },
      { key: "prompt", title: "Prompt", cell: promptCell, isText: true },
      { key: "model", title: "Model", format: orUnknown(String), isText: true },
      { key: "outcome", title: "Outcome", cell: outcomeCell, isText: true },
      { key: "first", title: "First", format: duration, hint: "Time to first token" },
      { key: "stall", title: "Gap", format: duration, hint: "Longest gap between events" },
      { key: "took", title: "Took", format: duration },
      ...USAGE_COLUMNS,
    ],
    usual: "-time",
    perPage: TURNS_PER_PAGE,
    onSort: (sort) => go({ sort, page: "" }),
    onPage: (page) => go({ page: page > 1 ? String(page) : "" }),
    onPick: (turn) => go({ turn: turn.address }),
  });
  return (turns, view, newQuery) => {
    query = newQuery;
    draw(turns, view.sort, Number(view.page));
  };
}
