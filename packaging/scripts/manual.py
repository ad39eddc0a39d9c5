"""The man page and the shell completions, from the flags of the jobmeter on `sys.path`."""

import argparse
from collections.abc import Collection, Sequence
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

_COMPLETIONS = {
    "bash": "bash-completion/completions/jobmeter",
    "zsh": "zsh/site-functions/_jobmeter",
}


def write(share: Path, other_commands: Sequence[str]) -> None:
    from jobmeter import __version__

    about = {
        "version": __version__,
        "description": "tell what every job on a node really uses",
        "manual_title": "User Commands",
        "include": Path(__file__).parents[1] / "manual.include",
    }
    page = Manpage(_all_commands(repeat=False), about, format="single-commands-section")
    texts = {"man/man1/jobmeter.1": str(page)}
    texts |= {f"man/man1/{name}.1": ".so man1/jobmeter.1\n" for name in other_commands}
    for shell, file in _COMPLETIONS.items():
        texts[file] = shtab.complete(_all_commands(repeat=True), shell)
    for file, text in texts.items():
        (share / file).parent.mkdir(parents=True, exist_ok=True)
        (share / file).write_text(text)


def _all_commands(repeat: bool) -> argparse.ArgumentParser:
    """One parser for the whole program. Unless `repeat`, only a usage line names a flag again."""
    from jobmeter.base.flags import Parser
    from jobmeter.cli.main import COMMANDS, build_parser
    from jobmeter.compat.node_schemas import EXPORTERS, add_exporters_flags

    agent = build_parser(None)
    agent.epilog = None
    if not repeat:  # the page has a section for the flags that --help leaves out
        add_exporters_flags(foreign := Parser(add_help=False), EXPORTERS)
        agent._action_groups += foreign._action_groups
    told = {_identity(action) for action in agent._actions}
    commands = agent.add_subparsers(title="commands", prog="jobmeter")
    for name, summary in COMMANDS.items():
        own = build_parser(name)
        usage = " ".join(own.format_usage().split()[1:]).replace("%", "%%")
        command = commands.add_parser(name, help=summary, usage=usage, add_help=False)
        _copy_flags(own, command, () if repeat else told)
    for parser in (agent, *commands.choices.values()):
        for action in parser._actions:
            if kind := {"FILE": shtab.FILE, "DIR": shtab.DIRECTORY}.get(str(action.metavar)):
                action.complete = kind
    return agent


def _copy_flags(
    source: argparse.ArgumentParser, target: argparse.ArgumentParser, told: Collection[object]
) -> None:
    for action in source._actions:
        if _identity(action) not in told:
            target._add_action(action)


def _identity(action: argparse.Action) -> object:
    return (*action.option_strings, action.help, str(action.default), str(action.choices))
