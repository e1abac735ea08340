"""A sweep of the default space against as many cold runs, and a fully cached run.

    python -m benchmarks.sweep [--answers PATH] [--preset default] [--trials 30] [--keep DIR]

Without --answers the log is simulated. The sweep starts from an empty cache, and its time includes the holdout scores.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts

from pipeline.files import read_json


def timed(*arguments: object, show: bool = False) -> tuple[float, float]:
    """Wall and CPU seconds of one command, its worker processes included."""
    before, started = os.times(), time.perf_counter()
    line = [sys.executable, "-m", "pipeline", *map(str, arguments)]
    subprocess.run(line, check=True, stdout=None if show else subprocess.DEVNULL)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.perf_counter() - started, cpu


def measure(root: Path, source: list[object], trials: int) -> None:
    config = root / "stages.yaml"
    timed("init", root, *source)
    timed("run", config)  # compiles the kernels, so that no timed command pays for that
    shutil.rmtree(root / "outputs")
    cold = timed("run", config)
    cached = min(timed("run", config) for _ in range(5))
    shutil.rmtree(root / "outputs")
    sweep = timed("sweep", config, "--trials", trials, show=True)
    print(f"\n{'':<22}{'wall s':>9}{'CPU s':>9}")
    for label, (wall, cpu) in {"cached run": cached, "cold run": cold, f"sweep of {trials} trials": sweep}.items():
        print(f"{label:<22}{wall:9.2f}{cpu:9.2f}")
    print(f"{'speed-up':<22}" + "".join(f"{trials * one / all_:8.1f}x" for one, all_ in zip(cold, sweep, strict=True)))
    if read_json(root / "outputs" / "sweep" / "summary.json")["best"]["trial"] > 0:
        print("\nThe starting config against best.yaml, on the holdout:", flush=True)
        timed("run", config)
        timed("run", root / "best.yaml")
        timed("compare", config, show=True)


def main(answers: Path | None = None, preset: str = "default", trials: int = 30, keep: Path | None = None) -> None:
    """Print the times and their ratio. `keep` is a new folder in which to leave the project."""
    source: list[object] = ["--preset", preset, "--protocol", "completion"]
    source += ["--answers", answers.resolve()] if answers else []
    if keep:
        keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        measure(keep or Path(folder), source, trials)


if __name__ == "__main__":
    cyclopts.run(main)
