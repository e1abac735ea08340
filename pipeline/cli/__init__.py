"""The command line. Each module in this folder is one command, imported only when it is used."""

import errno
import importlib
import io
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import TextIO, cast

from cyclopts import App

from pipeline.engine.resources import own_process
from pipeline.errors import UserError, printable
from pipeline.registry import choices

_REMEDIES = {
    errno.ENOSPC: "Free some space, for example with `chalkboost clean`, and run the command again.",
    errno.EACCES: "Check its permissions, and that no other program has it open.",
    errno.EROFS: "Move the project to a folder that can be written to.",
}


class _Printable(io.TextIOBase):
    """Stands in for a stream, so that whatever is printed to it is made printable."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream  # rich writes its own colours to an attribute of this name

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(printable(text))
        return len(text)

    def flush(self) -> None:
        if not self.rich_proxied_file.closed:
            self.rich_proxied_file.flush()

    def fileno(self) -> int:
        return self.rich_proxied_file.fileno()

    def isatty(self) -> bool:
        return self.rich_proxied_file.isatty()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    if arguments is None:
        own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a subject's name must not crash a narrow console
    out, errors = (cast("TextIO", _Printable(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(errors):
        return _run(list(sys.argv[1:] if arguments is None else arguments))


def _run(tokens: list[str]) -> int:
    try:
        return int(_app(tokens[:1])(tokens, result_action="return_int_as_exit_code_else_zero"))
    except UserError as error:
        message = str(error)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit would fail too
        return 141  # as when a shell's `| head` ends any other program
    except OSError as error:
        if error.errno is None:
            raise
        place = f": {error.filename}" if error.filename else ""
        message = f"{error.strerror}{place}. {_REMEDIES.get(error.errno, '')}".strip()
    except KeyboardInterrupt:
        print("Interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 130
    print(f"Error: {message}", file=sys.stderr)
    return 1


def _app(first: list[str]) -> App:
    app = App(
        name="chalkboost",
        help="Turn a log of students' answers into predictions and decisions.",
        version=_version,
        suppress_keyboard_interrupt=False,
    )
    commands = {name.replace("_", "-"): name for name in choices(__name__)}
    for command in commands.keys() & first or commands:
        module = importlib.import_module(f"{__name__}.{commands[command]}")
        app.command(getattr(module, "app", None) or module.main, name=command)
    return app


def _version() -> str:
    from importlib.metadata import version

    return version("chalkboost")
