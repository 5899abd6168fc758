"""The two programs, `spanbench` and `analyze`, and the list of their commands."""

import atexit
import contextlib
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Annotated

import typer

from spanbench._quick import plain_options
from spanbench_core.errors import ExitCodes, InputError, remark

# A command is the function `command` in spanbench/commands/GROUP/NAME.py; its `SETTINGS` go to Typer.
_REPORTING = ["summarize", "usage", "profile", "runs", "show", "diff", "sql", "compare", "trends"]
_ANALYZE_COMMANDS = [*_REPORTING, "verify", "replay", "compact", "forget"]
_GROUPS = {
    "": ["demo", "init"],
    ".recording": ["run", "record", "mark", "import", "proxy", "serve", "hook"],
    ".gate": ["baseline", "check", "history"],
    ".analyze": _ANALYZE_COMMANDS,
}
_COMMANDS = [name for names in _GROUPS.values() for name in names if name not in _ANALYZE_COMMANDS]
_QUICK = ("mark", "proxy", "hook", "import", "summarize", "usage")
_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space there, and run this again."),
    **dict.fromkeys((errno.EACCES, errno.EROFS), "Check its permissions, or name another place."),
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"spanbench {version('spanbench')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def _group(names: list[str], about: str, only: str | None) -> typer.Typer:
    # Plain help, and only the command that was asked for: `mark` and `hook` start on an agent's clock.
    app = typer.Typer(
        help=about,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"max_content_width": 110, "help_option_names": ["--help", "-h"]},
    )
    app.callback(help=about)(_options)
    for name in [only] if only in names else names:
        module = _module(name)
        app.command(name, **getattr(module, "SETTINGS", {}))(module.command)
    return app


def analyze_app(only: str | None = None) -> typer.Typer:
    about = "Replay the log into run records, summaries and verdicts.\n\nExample: analyze summarize"
    return _group(_ANALYZE_COMMANDS, about, only)


def spanbench_app(only: str | None = None) -> typer.Typer:
    about = (
        "Did this change make my service slower? Did this tool make my agent cheaper?"
        "\n\nExample: spanbench demo"
    )
    app = _group(_COMMANDS, about, only)
    if only not in _COMMANDS:
        app.add_typer(analyze_app(), name="analyze")
    return app


def _start(program: Callable[[], None]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 everywhere; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    gc.set_threshold(100_000)  # Loading and importing make millions of small objects, and few cycles.
    atexit.register(gc.freeze)  # Or Python walks them all once more on its way out.
    ExitCodes.cannot_judge = 2
    try:
        program()
        sys.exit(0)
    except KeyboardInterrupt:
        if os.isatty(0):  # Where a shell's loop may be around us.
            from spanbench_collector.children.signals import die_of_interrupt

            die_of_interrupt()
        sys.exit(130)
    except BrokenPipeError:  # As in `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(141)
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
    except InputError as error:
        for line in str(error).split("\n"):
            remark(line)
        sys.exit(ExitCodes.cannot_judge)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        remedy = _REMEDIES.get(error.errno, "Check the path, its permissions and the free space.")
        remark(f"{place}{error.strerror or error}. {remedy}")
        sys.exit(ExitCodes.cannot_judge)
    except Exception:
        # Exit 1 means a regression, so a fault of ours must not end with it.
        with contextlib.suppress(OSError):
            sys.excepthook(*sys.exc_info())
        remark("spanbench failed through a fault of its own. Please report it with the lines above.")
        sys.exit(ExitCodes.cannot_judge)


def main() -> None:
    asked = _asked_for()
    if asked in _ANALYZE_COMMANDS:
        remark(f"{asked} is a command of `analyze`. Run: analyze {asked}")
        sys.exit(2)
    words = sys.argv[2:] if asked == "analyze" else sys.argv[1:] if asked in _COMMANDS else []
    names = _ANALYZE_COMMANDS if asked == "analyze" else _COMMANDS
    _start(_quickly(words, names) or (lambda: spanbench_app(asked)(prog_name="spanbench")))


def analyze_main() -> None:
    quick = _quickly(sys.argv[1:], _ANALYZE_COMMANDS)
    _start(quick or (lambda: analyze_app(_asked_for())(prog_name="analyze")))


def _quickly(words: list[str], names: list[str]) -> Callable[[], None] | None:
    """The command, ready to call; None leaves it to Typer, with its help and its messages."""
    name, *arguments = words or [""]
    if name not in _QUICK or name not in names or arguments[:1] in (["--help"], ["-h"]):
        return None
    module = _module(name)
    try:
        options = plain_options(module.command, arguments, **getattr(module, "SETTINGS", {}))
    except Exception as error:
        if name != "hook":
            return None
        # Claude Code takes exit 2, Typer's answer to a bad flag, as an order to block.
        reason = getattr(error, "format_message", error.__str__)()
        return lambda: remark(f"spanbench hook recorded nothing: {reason}")
    return lambda: module.command(**options)


def _module(name: str) -> ModuleType:
    group = next(group for group, names in _GROUPS.items() if name in names)
    return importlib.import_module(f"spanbench.commands{group}.{'import_' if name == 'import' else name}")


def _asked_for() -> str | None:
    completing = any(name.endswith("_COMPLETE") for name in os.environ)
    return sys.argv[1] if len(sys.argv) > 1 and not completing else None
