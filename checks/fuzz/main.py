"""Fuzzes one module of this folder: python main.py TARGET [libFuzzer's arguments]"""

import sys
from importlib import import_module

import atheris

if __name__ == "__main__":
    with atheris.instrument_imports(include=["sselog"]):
        target = import_module(f"target_{sys.argv.pop(1)}")
    atheris.Setup(sys.argv, lambda data: target.check(atheris.FuzzedDataProvider(data)))
    atheris.Fuzz()
