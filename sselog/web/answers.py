"""What the live page can ask about the logs. Each function returns JSON, and may take a while."""

from collections.abc import Callable
from typing import Any

import orjson

from sselog.errors import UnknownIdError
from sselog.findings.context import context_of
from sselog.protocol.dialects.base import Json
from sselog.read.files.scan import Logs
from sselog.read.index.listing import listing
from sselog.read.index.reading import built_turns
from sselog.read.index.select import select_by_keys, words_around
from sselog.read.turns.locate import TurnKey
from sselog.read.turns.model import Turn
from sselog.web.contents import Limits, details_of, notes_on_files, source_of
from sselog.web.rows import row_json
from sselog.web.why import MOST_TURNS, findings_json

_WHOLE = 2**28
_OF_ONE_TURN = Limits(text_characters=_WHOLE, transcript_bytes=_WHOLE, all_transcripts_bytes=_WHOLE)


def rows(logs: Logs, asked: Json) -> bytes:
    """Return the `last` so many rows, or all that are new since the `mark` of an earlier answer."""
    mark = asked.get("mark") and (int(asked["mark"][0]), int(asked["mark"][1]))
    logs.not_logs.clear()
    found = listing(logs, row_json, after=mark, last=asked.get("last") and int(asked["last"]))
    about = {"mark": found.mark, "count": found.turns, "isAll": found.is_all}
    about_json = orjson.dumps(about | {"notes": _lasting_notes(logs), "source": source_of(logs)})
    return b"".join([about_json[:-1], b',"rows":[', found.rows, b"]}"])


def search(logs: Logs, asked: Json) -> bytes:
    found = words_around(logs, str(asked["text"]))
    return orjson.dumps([(tuple(key), matches[0]) for key, matches in found.items()])


def turn(logs: Logs, asked: Json) -> bytes:
    details = details_of(logs, built_turns(logs, _turns(logs, asked)), _OF_ONE_TURN, requests=0)
    return f'{{"phases":{details.phases[-1]},"steps":{details.transcripts[-1]}}}'.encode()


def requests(logs: Logs, asked: Json) -> bytes:
    """Return the calls of the last of the turns. The others are there to be compared with."""
    built = built_turns(logs, _turns(logs, asked))
    details = details_of(logs, built, _OF_ONE_TURN, requests=_OF_ONE_TURN.requests)
    return f'{{"requests":{details.calls[-1]},"pieces":[{",".join(details.pieces)}]}}'.encode()


def context(logs: Logs, asked: Json) -> bytes:
    return orjson.dumps(context_of(logs, _turns(logs, asked)[-1], asked["stream"]).as_dict())


def why(logs: Logs, asked: Json) -> bytes:
    return orjson.dumps(findings_json(logs, _turns(logs, asked)), default=tuple)


QUESTIONS: dict[str, Callable[[Logs, Json], bytes]] = {
    each.__name__: each for each in (rows, search, turn, requests, context, why)
}


def _lasting_notes(logs: Logs) -> list[str]:
    """Return all notes on skipped files, each time. `Logs` itself gives each only once."""
    untold = Logs(logs.paths, must_exist=False)
    untold.not_logs, untold.damaged = logs.not_logs, logs.damaged
    return notes_on_files(untold)


def _turns(logs: Logs, asked: Any) -> list[Turn]:
    keys = [TurnKey(*map(str, key)) for key in asked["keys"][-MOST_TURNS:]]
    if found := select_by_keys(logs, keys, int(asked["since"]) * 1000):
        return found
    raise UnknownIdError("this turn is no longer in the log")
