"""Fuzzes one Python target: atheris_main NAME [LIBFUZZER'S ARGUMENTS]"""

import importlib
import logging
import pkgutil
import sys

import atheris

from tests.fuzz.targets import python_target

with atheris.instrument_imports(include=["jobmeter"]):
    target = python_target(sys.argv.pop(1))
    # Commands import most of their code only when they run, which is too late to be instrumented.
    for module in pkgutil.walk_packages(importlib.import_module("jobmeter").__path__, "jobmeter."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
logging.disable()
atheris.Setup(sys.argv, atheris.instrument_func(target.fuzz_one))
atheris.Fuzz()
