"""What fills a request's context window, scaled to the tokens that were billed.

No tokenizer is at hand, so the bill is shared out by size. Where a request only adds to an earlier
one, just the difference between their bills is shared out, among the new blocks.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from sselog.findings.blocks import Block

# Text does not take more than this many times the tokens that its size suggests. The rest of such
# a bill is for something else, such as the results of the provider's own web search.
_DENSEST = 2


class Window:
    """A request's blocks, and once it is scaled, the tokens of each."""

    def __init__(
        self, head: list[Block], conversation: list[Block], *, is_whole: bool = True
    ) -> None:
        self.conversation = conversation
        self.blocks = head + conversation
        self.digests = [block.digest for block in self.blocks]
        self.is_whole = is_whole  # else the provider holds a history that the log lacks
        self.tokens: list[float] = []
        self.total = 0.0

    @cached_property
    def digest_set(self) -> frozenset[int]:
        return frozenset(self.digests)

    @cached_property
    def head(self) -> list[Block]:
        """Its tools and system prompt, wherever the request has them."""
        return [block for block in self.blocks if block.kind in ("tools", "system")]

    @cached_property
    def answers(self) -> list[int]:
        """The digests of what the model has said in it."""
        return [block.digest for block in self.conversation if block.kind == "answers"]

    @property
    def unexplained(self) -> float:
        """The billed tokens that no block accounts for."""
        return max(0.0, self.total - sum(self.tokens))

    def placed(self) -> Iterator[tuple[Block, float, float]]:
        """Yield each block, with the tokens that come before it and its own."""
        starts = accumulate(self.tokens, initial=self.unexplained)
        return zip(self.blocks, starts, self.tokens, strict=False)

    def extends(self, earlier: "Window") -> bool:
        return self.digests[: len(earlier.digests)] == earlier.digests

    def blocks_shared_with(self, earlier: "Window") -> int:
        """Return how many blocks at the start are the same in both."""
        if self.extends(earlier):
            return len(earlier.digests)
        pairs = enumerate(zip(self.digests, earlier.digests, strict=False))
        return next((at for at, (own, other) in pairs if own != other), len(self.digests))

    def scale(self, billed: int | None, earlier: "Window | None") -> None:
        """Give each block its part of the `billed` tokens, keeping those of an `earlier` window."""
        if not billed:
            self.tokens = [block.weight for block in self.blocks]
            self.total = sum(self.tokens)
            return
        self.total = billed
        if earlier and self.extends(earlier) and billed >= earlier.total:
            added = self.blocks[len(earlier.blocks) :]
            self.tokens = earlier.tokens + _shared_out(billed - earlier.total, added, _DENSEST)
        else:
            self.tokens = _shared_out(billed, self.blocks, _DENSEST if self.is_whole else 1)


def _shared_out(tokens: float, blocks: list[Block], densest: float) -> list[float]:
    """Divide tokens among blocks by weight. No text gets more than `densest` times its weight."""
    whole = sum(block.weight for block in blocks)
    of_files = sum(block.weight for block in blocks if block.kind == "files")
    if of_files and tokens > whole and densest > 1:  # A file's size says little about its tokens.
        factor = (tokens - whole + of_files) / of_files
        return [block.weight * (factor if block.kind == "files" else 1) for block in blocks]
    factor = min(tokens / whole, densest) if whole else 0
    return [block.weight * factor for block in blocks]
