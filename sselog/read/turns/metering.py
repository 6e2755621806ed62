"""Tells the usage that an agent reports for further work from what its streams have counted."""

import re
from collections.abc import Iterable
from typing import Any

from sselog.read.turns.model import Charge, Stream, charge_of, token_sums
from sselog.read.turns.streams import StreamDraft

_VERSION = re.compile(r"[-@](latest|\d{4}-?\d\d-?\d\d|\d{3,4})$")


def not_among(reported: list[Charge], metered: list[StreamDraft]) -> list[Charge]:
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


def family_of(model: str | None) -> str:
    """A model's name without a gateway's prefix or a date."""
    return _VERSION.sub("", (model or "").lower().rpartition("/")[2])


def charges_of(streams: Iterable[Stream]) -> list[Charge]:
    return [charge for stream in streams if (charge := charge_of(stream))]
