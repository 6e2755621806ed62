"""Works out what a turn used, from its streams and from what the agent reports for further work."""

from collections.abc import Iterable
from typing import Any

from sselog.format import SIDE
from sselog.protocol.model_names import family_of
from sselog.read.pricing.charges import Charge
from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call
from sselog.read.turns.model import Stream, charge_of, is_from_a_model, token_sums
from sselog.read.turns.streams import StreamDraft


def turn_charges(
    own: list[StreamDraft], answering: list[Call], logged: AgentReports, streamed: AgentReports
) -> tuple[list[Charge], tuple[AgentReports, ...]]:
    """Return the turn's charges, and those of the agent's reports that they depend on.

    A model's own counts come first. The agent's reports add only work that no stream has counted.
    """
    both = (logged, streamed)
    models = [stream for stream in own if is_from_a_model(stream.row)]
    metered = [each for each in models if each.row.usage or each.row._billing.raw_usage]
    received = charges_of(stream.row for stream in models)
    if not metered:
        others = (stream.row for call in answering for stream in call)
        return logged.charges or streamed.charges or received or charges_of(others), both

    answer_is_metered = any(each.row.purpose != SIDE and each.row.model for each in metered)
    if answer_is_metered:
        # Unless a report names its model, it cannot be told from the answer's own counts.
        further = _not_among(logged.charges, metered) if logged.names_model else []
        if not further:
            return received, ()
    else:
        further = _not_among(logged.charges or streamed.charges, metered)

    reported = {family_of(charge.model) for charge in further}
    received = [each for each in received if each.usage or family_of(each.model) not in reported]
    return received + further, both


def _not_among(reported: list[Charge], metered: list[StreamDraft]) -> list[Charge]:
    """Return what the agent reports for other models than those of the metered streams.

    Equal counts show that a model is the same one under another name.
    """
    names = {
        family_of(name) for each in metered for name in (each.row.model, each.request.model) if name
    }
    usages: list[Any] = [each.row.usage for each in metered if each.row.usage]
    usages.append(token_sums(charges_of(each.row for each in metered)))
    counts = {(usage["input_tokens"], usage["output_tokens"]) for usage in usages}
    return [
        charge
        for charge in reported
        if family_of(charge.model) not in names
        and charge.usage
        and (charge.usage["input_tokens"], charge.usage["output_tokens"]) not in counts
    ]


def charges_of(streams: Iterable[Stream]) -> list[Charge]:
    return [charge for stream in streams if (charge := charge_of(stream))]
