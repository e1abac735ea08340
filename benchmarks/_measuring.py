"""Timing whole commands, each in a process of its own."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

import pipeline
from pipeline.data.log import Log, load_log

CLASS, MEDIUM = 600, 1_400_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu:.2f} s of CPU), {self.gigabytes:.2f} GB"


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def measure(
    command: Sequence[object],
    environment: Mapping[str, str] = {},
    *,
    show: bool = False,
    typed: str = "",
    fine: Collection[int] = (0,),
) -> Cost:
    """Wall time, the process's peak resident memory, and CPU time with its children's. Start-up is included.

    `typed` is its standard input, and `fine` the exit codes that are no failure. It may keep its bytecode, as an
    installed package does.
    """
    words, variables = list(map(str, command)), {**os.environ, **environment, "PYTHONDONTWRITEBYTECODE": ""}
    started, cpu, peak, output = time.perf_counter(), _children_cpu(), 0, None if show else subprocess.DEVNULL
    process = psutil.Popen(words, stdin=subprocess.PIPE, stdout=output, text=True, env=variables)
    with process.stdin:
        process.stdin.write(typed)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    if process.returncode not in fine:
        raise SystemExit(f"Failed: {' '.join(words)}")
    return Cost(time.perf_counter() - started, peak / 1e9, _children_cpu() - cpu)


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def python(*arguments: object, show: bool = False, typed: str = "", fine: Collection[int] = (0,)) -> Cost:
    """The cost of `python -m ...`."""
    return measure([sys.executable, "-m", *arguments], show=show, typed=typed, fine=fine)


chalkboost = partial(python, "pipeline")


def cold_run(
    root: Path,
    *init: object,
    overrides: tuple[str, ...] = (),
    stages: tuple[str, ...] = (),
    program: Callable[..., Cost] = chalkboost,
) -> Cost:
    """Write a new project in `root`, and time its first run."""
    shutil.rmtree(root, ignore_errors=True)
    program("init", root, *init)
    return program("run", root / "stages.yaml", *stages, *(part for each in overrides for part in ("--set", each)))


@contextmanager
def work_folder(keep: Path | None) -> Iterator[Path]:
    """`keep`, or else a folder that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as scratch:
        (work := (keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        yield work


def simulated(work: Path, answers: int) -> Path:
    """A simulated log in the Eedi layout, made once in `work`."""
    folder = work / f"simulated-{answers}"
    if not folder.exists():
        chalkboost("simulate", folder, "--answers", answers)
    return folder


def read_log(answers: Path, preset: str = "fast", *init: str) -> Log:
    """The canonical log of a table or an Eedi folder."""
    with tempfile.TemporaryDirectory() as root:
        chalkboost("init", root, "--answers", answers, "--preset", preset, *init)
        return load_log(pipeline.run(root, stages=["data"], quiet=True).artifacts["data"])
