"""CPU seconds of a cold-cache run on a class of 30 (600 simulated answers), beside another install's.

python -m benchmarks.startup OTHER_PYTHON [--preset fast]
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import cyclopts

import pipeline


def _cpu_seconds(python: Path, folder: Path, *arguments: str) -> float:
    ours = {"PYTHONPATH": str(Path(pipeline.__file__).parents[1]) if python == Path(sys.executable) else ""}
    before = os.times()
    command = [str(python), "-m", "pipeline", *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | ours, stdout=subprocess.DEVNULL, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main(other: Path, preset: str = "fast", repeats: int = 5) -> None:
    """Each side has its bytecode and kernels compiled. The two take turns, and the median counts."""
    compileall.compile_dir(Path(pipeline.__file__).parent, quiet=1)
    pythons = {"other": other.absolute(), "this": Path(sys.executable)}
    seconds: dict[str, list[float]] = {name: [] for name in pythons}
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        _cpu_seconds(pythons["other"], work, "simulate", "data", "--answers", "600")
        for name, python in pythons.items():
            _cpu_seconds(python, work, "init", name, "--answers", "data", "--preset", preset)
        for _ in range(1 + repeats):
            for name, python in pythons.items():
                shutil.rmtree(work / name / "outputs", ignore_errors=True)
                seconds[name].append(_cpu_seconds(python, work, "run", name))
    theirs, ours = (median(times[1:]) for times in seconds.values())
    print(f"{preset}: {ours:.2f} s, against {theirs:.2f} s; {theirs / ours:.2f}x")


if __name__ == "__main__":
    cyclopts.run(main)
