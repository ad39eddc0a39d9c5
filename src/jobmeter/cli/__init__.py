"""One module for each command."""

import importlib
import sys

# argparse and inotify_simple import shutil, which loads these if it can. They would cost each
# agent 0.35 MiB, and put two libraries that it never calls into a process with a capability.
_UNUSED = [name for name in ("bz2", "lzma") if name not in sys.modules]
sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
importlib.import_module("shutil")
for _name in _UNUSED:
    del sys.modules[_name]
