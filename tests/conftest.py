import io
import os
from contextlib import redirect_stderr, redirect_stdout

import pytest

# Parallel test processes would otherwise each take every core. This must be set before the package reads it.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process. Returns the exit code, and stdout and stderr as one text."""
    from pipeline.cli import main

    def run(*arguments):
        output = io.StringIO()
        with redirect_stdout(output), redirect_stderr(output):
            try:
                code = main([str(argument) for argument in arguments])
            except SystemExit as stop:
                code = stop.code
        return code, output.getvalue()

    return run
