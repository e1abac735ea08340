"""The core of the `data` stage as a pandas script: read, join, code the ids and sort. It checks and writes nothing.

python -m benchmarks.reading EEDI_FOLDER
"""

from pathlib import Path

import cyclopts
import pandas as pd

from benchmarks.usual import read


def main(folder: Path) -> None:
    log, _ = read(folder)
    for name in ("student", "question", "group", "quiz", "scheme"):
        log[name] = pd.factorize(log[name], sort=True)[0]
    log.sort_values(["student", "DateAnswered", "question"])


if __name__ == "__main__":
    cyclopts.run(main)
