import io
from contextlib import redirect_stderr, redirect_stdout

import pytest

from pipeline.cli import main


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process. Returns the exit code, and stdout and stderr as one text."""

    def run(*arguments):
        output = io.StringIO()
        with redirect_stdout(output), redirect_stderr(output):
            try:
                code = main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code
        return code, output.getvalue()

    return run
