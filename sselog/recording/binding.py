"""Binds a session's id in structlog's contextvars, so that blocks can nest and overlap.

Tokens would not do: they fail in another context, and undo overlapping blocks in the wrong
order. Each context keeps its own list of open blocks instead.
"""

from contextvars import ContextVar
from typing import Any, NamedTuple


class _Block(NamedTuple):
    owner: object
    variable: ContextVar[Any]
    before: Any


_open_blocks: ContextVar[tuple[_Block, ...]] = ContextVar("sselog_blocks", default=())


def bind(owner: object, variable: ContextVar[Any], sid: object) -> None:
    _open_blocks.set((*_open_blocks.get(), _Block(owner, variable, variable.get())))
    variable.set(sid)


def unbind(owner: object) -> None:
    """Does nothing in a context where `owner` has no open block."""
    blocks = list(_open_blocks.get())
    at = next((at for at in reversed(range(len(blocks))) if blocks[at].owner is owner), None)
    if at is None:
        return
    block = blocks.pop(at)
    later = next((i for i in range(at, len(blocks)) if blocks[i].variable is block.variable), None)
    if later is None:
        block.variable.set(block.before)
    else:
        blocks[later] = blocks[later]._replace(before=block.before)
    _open_blocks.set(tuple(blocks))
