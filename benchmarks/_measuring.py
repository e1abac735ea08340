"""Timing whole commands, each in a process of its own."""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

import pipeline
from pipeline.data.log import Log, load_log


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def seconds_of(function: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def python(*arguments: object, show: bool = False, typed: str = "") -> Cost:
    """Wall time and peak resident memory of `python -m ...`, start-up included. `typed` is its standard input."""
    started, peak, command = time.perf_counter(), 0, [sys.executable, "-m", *map(str, arguments)]
    process = psutil.Popen(command, stdin=subprocess.PIPE, stdout=None if show else subprocess.DEVNULL, text=True)
    with process.stdin:
        process.stdin.write(typed)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    return Cost(time.perf_counter() - started, peak / 1e9)


chalkboost = partial(python, "pipeline")


def cold_run(root: Path, *init: object, overrides: tuple[str, ...] = (), stages: tuple[str, ...] = ()) -> Cost:
    """Write a new project in `root`, and time its first run."""
    shutil.rmtree(root, ignore_errors=True)
    chalkboost("init", root, *init)
    return chalkboost("run", root / "stages.yaml", *stages, *(part for each in overrides for part in ("--set", each)))


def simulated(work: Path, answers: int) -> Path:
    """A simulated log in the Eedi layout, made once in `work`."""
    folder = work / f"simulated-{answers}"
    if not folder.exists():
        chalkboost("simulate", folder, "--answers", answers)
    return folder


def read_log(answers: Path, preset: str = "fast") -> Log:
    """The canonical log of a table or an Eedi folder."""
    with tempfile.TemporaryDirectory() as root:
        chalkboost("init", root, "--answers", answers, "--preset", preset)
        return load_log(pipeline.run(root, stages=["data"], quiet=True).artifacts["data"])
