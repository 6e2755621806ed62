// A table that sorts by any column. On a narrow screen its rows wrap, and a menu sorts them.
// A column's `key` is its class and what it sorts by. An order is a key, after "-" if descending.

import { arrowKeys, button, fill, keepingFocus, make, option, pager } from "./dom.js";
import { costCell, percent, tokensText, UNKNOWN } from "./figures.js";

/** What is unknown comes last, in either direction. */
function sortedBy(rows, key, direction) {
  const compare = (a, b) =>
    a == null || b == null ? (a == null) - (b == null) : direction * ((a > b) - (a < b));
  return rows.toSorted((a, b) => compare(a[key], b[key]));
}

const onlyThose = (rows, kept) => rows.filter((row) => kept.has(row));
const reversedOrder = (order) => (order.startsWith("-") ? order.slice(1) : `-${order}`);
const firstOrderOf = ({ key, isText }) => (isText ? key : `-${key}`);

/** Gives a function that draws some rows in an order. A column's `cell` draws its part of a row. */
export function sortableTable(section, { columns, usual, perPage, onSort, onPage, onPick }) {
  const [body, menu] = [section.querySelector("tbody"), section.querySelector(".sort select")];
  const resetFocus = arrowKeys(body, "button");
  let [order, sorted] = [usual, []];

  function row(item) {
    const cells = columns.map(({ key, title, format, cell, isText }) => {
      const td = make(`td.by-${key}`, cell ? cell(item) : format(item[key]));
      if (!isText) td.dataset.title = title;
      td.classList.toggle("unknown", td.textContent === UNKNOWN);
      return td;
    });
    return Object.assign(make("tr", cells), { onclick: (event) => event.detail < 2 && onPick(item) });
  }
  const draw = (page) =>
    keepingFocus(body, () => {
      fill(body, page.map(row));
      resetFocus();
    });
  const show = pager(section.querySelector(".pager"), perPage, draw, onPage);

  const headings = columns.map((column) => {
    const first = firstOrderOf(column);
    const sort = button("", () => onSort(order === first ? reversedOrder(first) : first), column.title);
    return Object.assign(make(`th.by-${column.key}`, sort), { scope: "col", title: column.hint ?? "" });
  });
  fill(section.querySelector("thead tr"), headings);
  fill(menu, columns.map((column) => option(firstOrderOf(column), column.hint ?? column.title)));
  menu.onchange = () => onSort(menu.value);
  section.querySelector(".sort button").onclick = () => onSort(reversedOrder(order));

  return (rows, wanted, page, { keepsOrder = false } = {}) => {
    const columnOf = (text) => columns.find(({ key }) => key === text.replace(/^-/, ""));
    order = columnOf(wanted) ? wanted : usual;
    const [column, isDescending] = [columnOf(order), order.startsWith("-")];
    const way = isDescending ? "descending" : "ascending";
    headings.forEach((th, n) => (th.ariaSort = columns[n] === column ? way : null));
    menu.value = firstOrderOf(column);
    fill(section.querySelector(".sort button"), isDescending ? "↓" : "↑");
    if (!keepsOrder) sorted = sortedBy(rows, column.key, isDescending ? -1 : 1);
    else if (rows.length < sorted.length) sorted = onlyThose(sorted, new Set(rows));
    show(sorted, page);
  };
}

// Turns and groups of turns have these alike.
export const USAGE_COLUMNS = [
  { key: "input", title: "In", cell: (row) => tokensText(row, "input"), hint: "Input tokens" },
  { key: "cached", title: "Cached", format: percent, hint: "Input read from the cache" },
  { key: "output", title: "Out", cell: (row) => tokensText(row, "output"), hint: "Output tokens" },
  { key: "cost", title: "Cost", cell: costCell },
];
