"""The seconds that each command and each call of the Python API takes, on a class of 30 and on a large simulated log.

python -m benchmarks.commands [PART ...] [--answers 1400000] [--preset fast]
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import cyclopts

from benchmarks._measuring import CLASS, MEDIUM, work_folder
from benchmarks._timings import Timer
from pipeline.errors import DataWarning

Part = Literal[
    "start", "run", "predict", "teach", "update", "bank", "frames", "validate", "idea", "sweep", "quality", "adaptive",
    "bandit",
]  # fmt: skip


def time_parts(
    work: Path,
    parts: Sequence[Part] = (),
    sizes: Sequence[int] = (CLASS, MEDIUM),
    preset: str | None = None,
    warm_up: bool = True,
) -> None:
    """Parts run in a fixed order, since the later ones change the project. One that fails does not stop the rest."""
    warnings.simplefilter("ignore", DataWarning)
    timers = [Timer(work / f"commands-{n}", n, preset or ("default" if n == CLASS else "fast")) for n in sizes]
    rehearsal = Timer(work / "commands-warm-up", CLASS, timers[0].preset) if warm_up else None
    print(f"  {'seconds':<34}", *(f"{f'{each.answers:,}, {each.preset}':>20}" for each in timers), flush=True)
    failed = []
    for part in (part for part in get_args(Part) if part in parts or not parts):
        try:
            if rehearsal:
                list(getattr(rehearsal, part)())
            for row in zip(*(getattr(timer, part)() for timer in timers), strict=True):
                print(f"  {row[0][0]:<34}", *(f"{seconds:20.3g}" for _, seconds in row), flush=True)
        except SystemExit as failure:
            failed.append(part)
            print(f"  {failure}", flush=True)
    if failed:
        raise SystemExit(f"These parts failed: {', '.join(failed)}.")


def main(
    *parts: Part,
    answers: tuple[int, ...] = (CLASS, MEDIUM),
    preset: Literal["fast", "default"] | None = None,
    warm_up: bool = True,
    keep: Path | None = None,
) -> None:
    """Print a row for each command or call, with a column for each log. Calls end in ().

    Args:
        parts: The default is all. `teach` is explain, mastery and recommend. `update` is also evaluate, versions and
            rollback. `bank` is also session. `frames` is read, fit and save. `idea` is new-feature to compare.
        answers: The size of a log. 600 is a class of 30. Repeatable.
        preset: The project's. Without it, the class has the default preset and other logs the fast one.
        warm_up: First run each part on a class, to compile kernels and bytecode.
        keep: A folder in which to keep the projects.
    """
    with work_folder(keep) as work:
        time_parts(work, parts, answers, preset, warm_up)


if __name__ == "__main__":
    cyclopts.run(main)
