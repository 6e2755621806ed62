// Markdown and edits, from the trees and lines that `markup.py` makes. Nothing here links or loads.

import { make } from "./dom.js";
import { counted } from "./figures.js";
import { highlighted } from "./search.js";

const MARKDOWN_ELEMENTS = new Set(
  "p h4 ul ol li blockquote pre code em strong s u hr table thead tbody tr th td".split(" "),
);
const DIFF_ELEMENTS = { "+": "ins", "-": "del" };
const LINES_UNFOLDED = 16;
const CHARACTERS_UNFOLDED = 1600;

function markdownNode(node, query) {
  if (typeof node === "string") return highlighted(node, query);
  const [name, ...children] = node;
  const start = name === "ol" && children.shift();
  const element = make(MARKDOWN_ELEMENTS.has(name) ? name : "span", children.map((each) => markdownNode(each, query)));
  return name === "ol" ? Object.assign(element, { start }) : element;
}

export const markdownView = (tree, query) => make("div.said.markdown", tree.map((node) => markdownNode(node, query)));

export const editView = (lines, query) =>
  make("div.edit", lines.map(([sign, line]) => make(DIFF_ELEMENTS[sign] ?? "span", highlighted(line, query))));

/** A long text is all there, but only its start shows until it is asked for, or found. */
export function folded(node, lines = node.textContent.split("\n").length) {
  const isLong = lines > LINES_UNFOLDED || node.textContent.length > CHARACTERS_UNFOLDED;
  if (!isLong || node.querySelector("mark")) return node;
  const size = lines > LINES_UNFOLDED ? counted(lines, "line") : counted(node.textContent.length, "character");
  return make("div.fold", node, make("details", make("summary", `All ${size}`)));
}
