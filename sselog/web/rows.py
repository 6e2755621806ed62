"""A turn's figures. The page has them for every turn, and filters and sums them up itself."""

from sselog.protocol.dialects.base import Json
from sselog.read.turn_filter import models_of
from sselog.read.turns.model import Turn, cost_in
from sselog.read.turns.totals import key_of, totals
from sselog.web.steps import cost_figures
from sselog.web.texts import known, label, script_json


def row_json(turn: Turn) -> str:
    figures = {
        "time": round(turn.time.timestamp() * 1000),
        "place": turn._place,
        "hash": turn.user_msg_hash,
        "prompt": turn.prompt,
        "model": turn.model,
        "project": key_of(turn, "project"),
        "outcome": turn.outcome,
        "error": turn.error,
        "retries": turn.retries or None,
        "dropped": turn.dropped or None,
        "first": turn.first_token_ms,
        "stall": turn.max_gap_ms,
        "took": turn.duration_ms,
        "wait": turn.wait_ms,
        "input": turn.input_tokens,
        "output": turn.output_tokens,
        "cacheRead": turn.cache_read_tokens,
        "failedCalls": turn.failed_calls or None,
        "failedTools": turn.failed_tools or None,
        "failedAgents": turn.failed_agents or None,
        "score": turn.score,
        "isGuessed": turn.placed_by == "guess" or None,
        "tags": list(turn.tags.items()) or None,
        "byModel": _by_model(turn),
    }
    return script_json({"key": turn._key} | known(figures | cost_figures(cost_in(turn))))


def _by_model(turn: Turn) -> list[Json] | None:
    """Return each model's own part, if there are several, as `turns --by model` counts them."""
    if set(models_of(turn)) <= {turn.model, None}:
        return None
    return [
        known(
            {
                "model": label(part.key[0]),
                "outcome": "incomplete" if part.incomplete else "complete",
                "first": part.first_token_ms,
                "input": part.input_tokens,
                "output": part.output_tokens,
                "cacheRead": part.cache_read_tokens,
            }
            | cost_figures(part.priced)
        )
        for part in totals([turn], ["model"])
    ]
