"""Timing whole commands, each in a process of its own."""

import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def python(*arguments: object, show: bool = False) -> Cost:
    """Wall time and peak resident memory of `python -m ...`, start-up included."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", *map(str, arguments)], stdout=None if show else subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.005)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, arguments))}")
    return Cost(time.perf_counter() - started, peak / 1e9)


def chalkboost(*arguments: object, show: bool = False) -> Cost:
    return python("pipeline", *arguments, show=show)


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


def gigabytes_in(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e9
