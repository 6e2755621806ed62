"""Markdown and edits, as trees and lines of plain text. The page never gets HTML."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Node = str | list[Any]  # a text, or an element's name and then its children
DiffLine = tuple[str, str]  # "+", "-" or " ", and the line

_LONGEST_PARSED = 100_000  # characters
_MOST_LINES_COMPARED = 2000  # comparing is quadratic
_DEEPEST = 40  # elements inside each other
_WORD = re.compile(r"[^\W_]+")
_NUMBER_OR_LANGUAGE = re.compile(r"^[ \t>]*(?:\d+[.)]|(?:```|~~~).*)", re.MULTILINE)
_MAY_BE_MARKDOWN = re.compile(r"[`*|]|\]\(|^ *(#+|[->]|\d+\.) ", re.MULTILINE)
# The page lays such text out line by line, so that code in it keeps its direction.
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_OLD_AND_NEW = (("old_string", "new_string"), ("oldString", "newString"), ("old_str", "new_str"))
_PATCH = re.compile(r"\*\*\* Begin Patch\n|diff --git |--- .*\n\+\+\+ ")


def markdown_tree(text: str) -> list[Node] | None:
    """Parse a text as Markdown. Return None if it is best shown as it is."""
    if len(text) > _LONGEST_PARSED or _RIGHT_TO_LEFT.search(text):
        return None
    if not _MAY_BE_MARKDOWN.search(text):
        return None
    tokens = _parser().parse(text)
    if any(child.level > _DEEPEST for token in tokens for child in token.children or ()):
        return None
    tree = _children_of(SyntaxTreeNode(tokens))
    # Markdown drops a row's extra cells, an unused footnote and the inside of a deep list.
    written = Counter(_WORD.findall(_NUMBER_OR_LANGUAGE.sub("", text)))
    return tree if written <= Counter(_words_in(tree)) else None


def _words_in(nodes: list[Node]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield from _WORD.findall(node)
        elif isinstance(node, list):
            yield from _words_in(node[1:])


@cache
def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def _children_of(parent: SyntaxTreeNode) -> list[Node]:
    return [node for child in parent.children for node in _nodes_for(child)]


def _nodes_for(node: SyntaxTreeNode) -> list[Node]:
    match node.type:
        case "text":
            return [node.content]
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "inline":
            return _children_of(node)
        case "code_inline":
            return [["code", node.content]]
        case "fence" | "code_block":
            return [["pre", node.content.removesuffix("\n")]]
        case "link" | "image":  # Its address is shown, and leads nowhere.
            address = node.attrs.get("href") or node.attrs.get("src")
            is_its_own_text = node.markup == "autolink"
            return [["u", *_children_of(node)], "" if is_its_own_text else f" ({address})"]
        case "ordered_list":
            return [["ol", node.attrs.get("start", 1), *_children_of(node)]]
        case "heading":
            return [["h4", *_children_of(node)]]
    return [[node.tag, *_children_of(node)]]


def edit_in(arguments: Any) -> tuple[list[DiffLine], Any] | None:
    """Return the lines of the edit that a tool call makes, and its other arguments."""
    if not isinstance(arguments, dict):
        return None
    for names in _OLD_AND_NEW:
        old, new = map(arguments.get, names)
        if isinstance(old, str) and isinstance(new, str):
            return _compared(old.split("\n"), new.split("\n")), _without(arguments, *names)
    for name, value in arguments.items():
        if isinstance(value, str) and (lines := lines_of_patch(value)):
            return lines, _without(arguments, name)
    return None


def lines_of_patch(text: str) -> list[DiffLine] | None:
    if not _PATCH.match(text):
        return None
    return [
        (line[0], line[1:]) if _is_part_of_a_file(line) else (" ", line)
        for line in text.removesuffix("\n").split("\n")
    ]


def _is_part_of_a_file(line: str) -> bool:
    return line.startswith(("+", "-", " ")) and not line.startswith(("+++ ", "--- "))


def _compared(old: list[str], new: list[str]) -> list[DiffLine]:
    changes: list[Any] = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_LINES_COMPARED:
        changes = list(SequenceMatcher(None, old, new).get_opcodes())
    lines: list[DiffLine] = []
    for kind, old_start, old_end, new_start, new_end in changes:
        lines += [(" " if kind == "equal" else "-", line) for line in old[old_start:old_end]]
        lines += [("+", line) for line in new[new_start:new_end] if kind != "equal"]
    return lines


def _without(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}
