"""However bytes are chunked, the decoder gives the same blocks: those of a naive reading."""

import re

from mutation import Choices, in_chunks, pick

from sselog.protocol.sse import Decoder, encode_block, parse_block

_FRAGMENTS = (
    b"data: ", b"data:", b"data", b"event: e", b"id: 1", b":", b"\n", b"\n\n", b"\r", b"\r\n",
    b"\r\n\r\n", b"\xef\xbb\xbf", b"\xc3", b"\xa9", "\u2028\N{GRINNING FACE}".encode(), b'{"a":"',
    b'"}', b'","b":"', b'"', b"\\", b"\\u00e9", b"\\ud83d", b"[1,", b"x" * 20, b"y" * 300,
)  # fmt: skip


def check(choices: Choices) -> None:
    max_block = pick(choices, [16, 64, 400, 1024])
    raw = b"".join(
        pick(choices, _FRAGMENTS) if choices.ConsumeIntInRange(0, 7) else choices.ConsumeBytes(2)
        for _ in range(choices.ConsumeIntInRange(0, 60))
    )
    chunks = in_chunks(choices, raw)
    blocks, last, shortened = _decode(chunks, 2**24)
    assert (blocks, last, shortened) == (*_naive(raw), False), chunks
    for block in map(parse_block, blocks):
        again = Decoder().feed(b"\n" + encode_block(block.data, block.wire))
        assert list(map(parse_block, again)) == [block], raw
    whole = _decode([raw], max_block)
    assert _decode(chunks, max_block) == whole, (max_block, chunks)
    if len(raw) < 200:
        assert _decode([bytes([byte]) for byte in raw], max_block) == whole, (max_block, raw)
    dispatched = [
        sum(parse_block(text).data is not None for text in each) for each in (whole[0], blocks)
    ]
    assert dispatched[0] == dispatched[1], (max_block, raw)


def _decode(chunks: list[bytes], max_block: int) -> tuple[list[str], str | None, bool]:
    decoder = Decoder(max_block)
    blocks = [block for chunk in chunks for block in decoder.feed(chunk)]
    return blocks, decoder.close(), decoder.shortened


def _naive(raw: bytes) -> tuple[list[str], str | None]:
    *lines, rest = re.split(r"\r\n|\r|\n", raw.decode("utf-8", "replace").removeprefix("\ufeff"))
    blocks, held = [], []
    for line in lines:
        if line:
            held.append(line)
        elif held:
            blocks.append("\n".join(held))
            held = []
    return blocks, "\n".join([*held, rest]).strip("\n") or None
