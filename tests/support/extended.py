"""jobmeter with further modules in one of its packages, as if they had been added there."""

import sys

_MAIN = """
import sys
import jobmeter.{package}
from jobmeter.cli.main import main
jobmeter.{package}.__path__.append({directory!r})
{prelude}
sys.exit(main())
"""


def extended(package, directory, prelude=""):
    """Its command line."""
    main = _MAIN.format(package=package, directory=str(directory), prelude=prelude)
    return [sys.executable, "-c", main]
