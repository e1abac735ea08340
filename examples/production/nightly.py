"""A nightly job: score the model on the day's answers, and then take them in.

python nightly.py CONFIG ANSWERS

ANSWERS is the file that the config names under `data.answers`, with the day's answers added. The job exits with 0
unless a person should look: a command failed, or the model has drifted beyond what an update puts right.
"""

import subprocess
import sys
from datetime import datetime
from pathlib import Path

UPDATE_CURES = 3


def chalkboost(*arguments: object) -> int:
    return subprocess.run([sys.executable, "-m", "pipeline", *map(str, arguments)], check=False).returncode


def main(config: Path, answers: Path) -> int:
    reports = config.parent / "checkups"
    reports.mkdir(exist_ok=True)
    # This comes first, because answers that the model has taken in can no longer test it.
    verdict = chalkboost("evaluate", config, answers, "-o", reports / f"{datetime.now():%Y-%m-%d-%H%M%S}.json")
    if verdict not in (0, UPDATE_CURES):
        # Such drift is often a fault in the export, which must not reach the model that is being served.
        return verdict
    return chalkboost("update", config)


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
