"""What a turn used: what its streams have counted, and what the agent reports for further work."""

from collections.abc import Iterable
from typing import Any

from sselog.protocol.model_names import family_of
from sselog.read.turns.agent_reports import AgentReports
from sselog.read.turns.calls import Call
from sselog.read.turns.model import SIDE, Charge, Stream, charge_of, is_from_a_model, token_sums
from sselog.read.turns.streams import StreamDraft


def turn_charges(
    own: list[StreamDraft], answering: list[Call], logged: AgentReports, streamed: AgentReports
) -> tuple[list[Charge], tuple[AgentReports, ...]]:
    """From the first to report any usage, with the agent's reports that the row rests on."""
    both = (logged, streamed)
    models = [stream for stream in own if is_from_a_model(stream.row)]
    metered = [each for each in models if each.row.usage or each.row._billing.raw_usage]
    received = charges_of(stream.row for stream in models)
    if not metered:
        others = (stream.row for call in answering for stream in call)
        return logged.charges or streamed.charges or received or charges_of(others), both
    has_answer = any(each.row.purpose != SIDE and each.row.model for each in metered)
    if has_answer and not logged.names_model:
        return received, ()
    reported = logged.charges if has_answer else logged.charges or streamed.charges
    if not (further := _not_among(reported, metered)):
        return received, () if has_answer else both
    told = {family_of(charge.model) for charge in further}
    received = [each for each in received if each.usage or family_of(each.model) not in told]
    return received + further, both


def _not_among(reported: list[Charge], metered: list[StreamDraft]) -> list[Charge]:
    """What the agent reports for other models. Equal counts show a model under another name."""
    names = {family_of(name) for e in metered for name in (e.row.model, e.request.model) if name}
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
