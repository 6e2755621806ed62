"""Describes the public surface of whichever sselog is imported, reached by public names alone.

    PYTHONPATH=RELEASE python tests/promises/surface.py > tests/promises/surface.txt

Each line is a name and the facts about it that a program may rely on.
"""

import dataclasses
import inspect
import logging
import runpy
import sys
import tempfile
from enum import EnumType
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import httpx2
import platformdirs
import typer

import sselog

REQUIRED = "required"
STORED_LOG = Path(__file__).parent / "logs" / "240e359" / "plain"
MODULES = ("sselog", "sselog.errors", "sselog.processors", "sselog.read.api", "sselog.testing")
# Programs are given these and never build one, so their constructors are free to change.
HANDED_OUT = ("Capture", "Record", "Session", "Stream", "Turn")
PROTOCOLS = (
    "__call__", "__enter__", "__exit__", "__aenter__", "__aexit__",
    "__iter__", "__next__", "__aiter__", "__anext__",
)  # fmt: skip
# Without an underscore, but no page of the manual offers them.
INTERNAL = ("sselog.Settings.hides_text", "sselog.read.api.Turn.charges")


def describe():
    """Each public name, with its facts."""
    with tempfile.TemporaryDirectory() as folder:
        found = [*_modules(), *_objects(Path(folder)), *_settings(), *_fixtures()]
    found += _command("sselog", _command_line())
    return {name: facts for name, facts in found if name.partition(" ")[0] not in INTERNAL}


def render(surface):
    return "".join(f"{name}: {'; '.join(facts)}\n" for name, facts in surface.items())


def parse(text):
    lines = (line.partition(": ") for line in text.splitlines())
    return {name: facts.split("; ") for name, _, facts in lines}


def broken_promises(pinned, today):
    """What would break a program that was written against `pinned`."""
    broken = []
    for name, facts in pinned.items():
        if name not in today:
            broken.append(f"{name} is gone")
        elif lost := [fact for fact in facts if not _holds(fact, today[name])]:
            broken.append(f"{name} was {'; '.join(lost)} and is {'; '.join(today[name])}")
    for name, facts in today.items():
        owner = name.rpartition(" ")[0]
        if REQUIRED in facts and REQUIRED not in pinned.get(name, ()) and owner in pinned:
            broken.append(f"{name} is now required")
    return broken


def _holds(fact, facts):
    """An option that had a list of choices may come to take any text."""
    is_open = "takes a value" in facts and not any(each.startswith("accepts ") for each in facts)
    return fact in (*facts, REQUIRED) or (is_open and fact.startswith("accepts "))


def describe_callable(name, function):
    if name.rpartition(".")[2] in PROTOCOLS:  # Python, structlog or a server does the calling
        yield name, ["defined"]
    else:
        yield name, ["async function" if inspect.iscoroutinefunction(function) else "function"]
        yield from _parameters(name, function)


def _parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_POSITIONAL:
            yield f"{name} *", ["any further arguments"]
        elif each.kind is each.VAR_KEYWORD:
            yield f"{name} **", ["any further keywords"]
        else:
            facts = [f"position {position}"] * (each.kind is not each.KEYWORD_ONLY)
            facts += ["keyword"] * (each.kind is not each.POSITIONAL_ONLY)
            facts.append(REQUIRED if each.default is each.empty else f"default {each.default!r}")
            label = f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name
            yield f"{name} {label}", facts


def _modules():
    for module in map(import_module, MODULES):
        unlisted = [name for name in dir(module) if name.endswith("Error")]
        for name in getattr(module, "__all__", unlisted):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if not inspect.isclass(value):
                yield from describe_callable(path, value)
                continue
            bases = [base for base in value.__mro__[1:] if _is_public_base(base)]
            yield path, ["class", *(f"subclass of {base.__name__}" for base in bases)]
            if name not in (*HANDED_OUT, "Settings") and not issubclass(value, Exception):
                yield from _parameters(path, value)


def _is_public_base(base):
    return issubclass(base, Exception) or base is logging.Handler


def _objects(folder):
    """Instances, because some attributes are set only on those, and some classes have no name."""
    from sselog import processors, testing

    async def async_chunks():
        yield b""

    with (
        testing.capture() as captured,
        sselog.AsyncFileSink(folder / "sink.jsonl") as sink,
        httpx2.Client(base_url="http://127.0.0.1") as client,
    ):
        rec = captured.recorder
        session = rec.session("chat-42")
        session.user_message("Hello")
        list(stream := session.stream([b"data: 1\n\n"]))
        (turn,) = captured.turns()
        objects = {
            "sselog.ASGIMiddleware": sselog.ASGIMiddleware(None, rec),
            "sselog.AsyncFileSink": sink,
            "sselog.Handler": sselog.Handler(recorder=rec),
            "sselog.Recorder": rec,
            "sselog.Recorder.stats()": rec.stats(),
            "sselog.Recorder.stream(iterable)": stream,
            "sselog.Recorder.stream(async_iterable)": rec.stream(async_chunks()),
            "sselog.Recorder.tap()": rec.tap(client),
            "sselog.Session": session,
            "sselog.Settings": rec.settings,
            "sselog.replay()": sselog.replay(STORED_LOG),
            "sselog.read.api.Record": captured.records()[0],
            "sselog.read.api.Stream": turn.streams[0],
            "sselog.read.api.Turn": turn,
            "sselog.testing.Capture": captured,
        }
        for name in processors.__all__:
            objects[f"sselog.processors.{name}"] = getattr(processors, name)()
        for name, instance in objects.items():
            yield from _members(name, instance)


def _members(path, instance):
    inherited = dir(logging.Handler()) if isinstance(instance, logging.Handler) else ()
    for name in dir(instance):
        if (name in PROTOCOLS or not name.startswith("_")) and name not in inherited:
            value = getattr(instance, name)
            if inspect.isroutine(value):
                yield from describe_callable(f"{path}.{name}", value)
            else:
                yield f"{path}.{name}", ["attribute"]


def _settings():
    defaults = sselog.Settings()
    log_folder = str(platformdirs.user_log_path("sselog", appauthor=False))
    for field in dataclasses.fields(defaults):
        value = getattr(defaults, field.name)
        if isinstance(value, Path):
            value = str(value).replace(log_folder, "USER_LOG_FOLDER")
        yield f"sselog.Settings {field.name}", ["keyword", f"default {value!r}"]


def _fixtures():
    (plugin,) = entry_points(group="pytest11", name="sselog")
    for name, value in vars(plugin.load()).items():
        if type(value).__module__.endswith("pytest.fixtures"):
            yield name, ["pytest fixture"]


def _command_line():
    """What `python -m sselog` is about to run."""
    with (
        patch.object(typer.Typer, "__call__", autospec=True) as run,
        patch.object(sys, "argv", ["sselog", "--help"]),
    ):
        runpy.run_module("sselog", run_name="__main__")
    return typer.main.get_command(run.call_args.args[0])


def _command(name, command):
    yield name, ["command"]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = ["flag" if getattr(each, "is_flag", False) else "takes a value"]
        facts += ["repeats"] * (each.multiple or each.nargs == -1)
        facts += [f"accepts {choice}" for choice in _choices(each.type_descriptor.annotation)]
        default = getattr(each.default, "value", each.default)
        facts.append(REQUIRED if each.required else f"default {default!r}")
        labels = each.opts + each.secondary_opts
        for label in [f"#{arguments.index(each)}"] if each in arguments else labels:
            yield f"{name} {label}", facts
    for word, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from _command(f"{name} {word}", subcommand)


def _choices(annotation):
    if isinstance(annotation, EnumType):
        return [member.value for member in annotation]
    return get_args(annotation) if get_origin(annotation) is Literal else ()


if __name__ == "__main__":
    print(render(dict(sorted(describe().items()))), end="")
