"""Runs each trial in a process of its own, with the checkout of sselog that it is to measure."""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

THIS_CHECKOUT = Path(__file__).resolve().parents[1]


def parser_for(description, rows, rounds):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows))
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument(
        "--baseline", type=Path, metavar="FOLDER", help="another checkout of sselog to measure"
    )
    return parser


def checkouts(baseline):
    """By the name of their contender."""
    return {"sselog": THIS_CHECKOUT} | ({"baseline": baseline.resolve()} if baseline else {})


def run(trial, *arguments, checkout=THIS_CHECKOUT):
    """What `trial` returns in a new process and an empty folder. All passes as JSON."""
    module = Path(trial.__code__.co_filename).stem
    order = json.dumps([module, trial.__name__, arguments, str(checkout)])
    environment = {name: text for name, text in os.environ.items() if "SSELOG_" not in name}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, __file__, order],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.PIPE,
        )
    if done.returncode:
        sys.exit(f"{module}.{trial.__name__}{arguments} failed")
    return json.loads(done.stdout)


def alternate(contenders, rounds, measure):
    """Each contender's `measure(contender, round)`. They take turns, as machines' speeds drift."""
    results = {contender: [] for contender in contenders}
    for number in range(rounds):
        for contender in reversed(results) if number % 2 else results:
            results[contender].append(measure(contender, number))
    return results


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def spread(values, form=".2f"):
    """The median and the range."""
    values = list(values)
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def ratios(values, references):
    return [value / reference for value, reference in zip(values, references, strict=True)]


def print_row(label, *cells):
    print(f"{label:34}" + "".join(f"{cell:30}" for cell in cells).rstrip(), flush=True)


def print_heading(title, *columns):
    print()
    print_row(title, *columns)


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _run_here(module, trial, arguments, checkout):
    imported = Path(import_module("sselog").__file__).parents[1]
    if imported != Path(checkout):
        sys.exit(f"{checkout} is no checkout of sselog")
    print(json.dumps(getattr(import_module(module), trial)(*arguments)))


if __name__ == "__main__":
    _run_here(*json.loads(sys.argv[1]))
