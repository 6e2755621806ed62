from collections import Counter

import typer

from sselog.cli._options import AsJson, LogInput, reads_logs
from sselog.cli.render.figures import count
from sselog.cli.render.table import Column, print_table
from sselog.cli.render.terminal import Screen, one_line
from sselog.read.verify import Verifier
from sselog.units import counted, format_size

_SHOWN_OF_A_KIND = 100
_SHOWN_EVENTS = 10


@reads_logs
def command(source: LogInput, as_json: AsJson = False) -> None:
    """Check hashes, order and completeness, and see what takes the space. Exit 1 on a finding."""
    screen, found = Screen(), Counter[str]()
    try:
        with source.open() as (logs, filters):
            verifier = Verifier(logs, filters)
            for finding in verifier.findings():
                found[finding.kind] += 1
                if as_json:
                    screen.print_json([finding._asdict()])
                elif found[finding.kind] <= _SHOWN_OF_A_KIND:
                    place = one_line(f"{finding.file}:{finding.line}:", 1000)
                    kind = screen.paint(finding.kind, "bold red")
                    screen.print(f"{place} {kind}: {one_line(finding.message)}")
            (_print_json_summary if as_json else _print_summary)(screen, verifier, found)
    except typer.Exit:  # a closed pipe must not turn findings into success
        pass
    if found:
        raise typer.Exit(1)


def _print_json_summary(screen: Screen, verifier: Verifier, found: Counter[str]) -> None:
    events = [
        {"event": event, "records": verifier.records[event], "bytes": size}
        for event, size in verifier.bytes.most_common()
    ]
    summary = {
        "kind": "summary",
        "findings": found.total(),
        "records": verifier.records.total(),
        "bytes": verifier.bytes.total(),
        "hashes": verifier.hashes,
        "running": verifier.running,
        "events": events,
    }
    screen.print_json([summary])


def _print_summary(screen: Screen, verifier: Verifier, found: Counter[str]) -> None:
    for kind, number in found.items():
        if number > _SHOWN_OF_A_KIND:
            screen.print(f"… and {number - _SHOWN_OF_A_KIND:,} more of {kind}; --json gives all")
    screen.write("\n" * bool(found))
    total = verifier.bytes.total()
    rows = [(name, verifier.records[name], size) for name, size in verifier.bytes.most_common()]
    if len(rest := rows[_SHOWN_EVENTS:]) > 1:
        others = (f"({len(rest)} others)", sum(r[1] for r in rest), sum(r[2] for r in rest))
        rows[_SHOWN_EVENTS:] = [others]
    columns = [
        Column("event", [name or "-" for name, _, _ in rows], most=60, elastic=True),
        Column("records", [count(records) for _, records, _ in rows], right=True),
        Column("size", [format_size(size) for _, _, size in rows], right=True),
        Column("share", [f"{size / total:.1%}" for _, _, size in rows], right=True),
    ]
    print_table(screen, columns)
    screen.write("\n" * bool(rows))
    facts = [counted(verifier.records.total(), "record"), format_size(total)]
    facts += [f"{counted(verifier.hashes, 'prompt')} with the right hash"] * bool(verifier.hashes)
    facts += [f"{counted(verifier.running, 'stream')} still running"] * bool(verifier.running)
    verdict = counted(found.total(), "finding") if found else "OK"
    screen.print(f"{screen.paint(verdict, 'bold red' if found else 'green')}: {', '.join(facts)}")
