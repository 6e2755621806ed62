// The table of groups.

import { button, fill, find, make } from "./dom.js";
import { count, duration } from "./figures.js";
import { groupedBy, isGrouping, titleOfFilter } from "./filters.js";
import { summaryOf } from "./summary.js";
import { sortableTable, USAGE_COLUMNS } from "./table.js";

const GROUPS_PER_PAGE = 10;

export function groupTable(go) {
  const section = find("#groups");
  let grouping;
  const draw = sortableTable(section, {
    columns: [
      { key: "name", title: "Value", cell: ({ name }) => button(".name", null, name), isText: true },
      { key: "turns", title: "Turns", format: count },
      { key: "incomplete", title: "Not complete", format: count },
      { key: "first", title: "Median first", format: duration, hint: "Median time to the first token" },
      ...USAGE_COLUMNS,
    ],
    usual: "-cost",
    perPage: GROUPS_PER_PAGE,
    onSort: (groups) => go({ groups }),
    onPick: ({ name }) => go({ [grouping]: name, page: "" }),
  });

  return (turns, { by = "", groups = "" }) => {
    grouping = by;
    section.hidden = !isGrouping(by);
    if (section.hidden) return;
    fill(section.querySelector("h2"), "By ", make("bdi", titleOfFilter(by)));
    draw([...groupedBy(turns, by)].map(([name, parts]) => ({ name, ...summaryOf(parts) })), groups);
  };
}
