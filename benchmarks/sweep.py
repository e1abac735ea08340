"""A sweep of the default space against as many cold runs, and a fully cached run.

    python -m benchmarks.sweep [--answers PATH] [--preset default] [--trials 30] [--keep DIR]

Without --answers the log is simulated. The sweep starts from an empty cache, and its time includes the holdout scores.
"""

import shutil
import tempfile
from pathlib import Path

import cyclopts

from benchmarks._measuring import chalkboost
from pipeline.files import read_json


def measure(root: Path, source: list[object], trials: int) -> None:
    config = root / "stages.yaml"
    chalkboost("init", root, *source)
    chalkboost("check", config)  # compiles the kernels, so that no timed command pays for that
    shutil.rmtree(root / "outputs")
    cold = chalkboost("run", config).seconds
    cached = min(chalkboost("run", config).seconds for _ in range(5))
    shutil.rmtree(root / "outputs")
    sweep = chalkboost("sweep", config, "--trials", trials, show=True).seconds
    for label, seconds in {"cached run": cached, "cold run": cold, f"sweep of {trials} trials": sweep}.items():
        print(f"{label:<22}{seconds:9.2f} s")
    print(f"{'speed-up':<22}{trials * cold / sweep:9.1f}x")
    if read_json(root / "outputs" / "sweep" / "summary.json")["best"]["trial"] > 0:
        print("\nThe starting config against best.yaml, on the holdout:", flush=True)
        chalkboost("run", config)
        chalkboost("run", root / "best.yaml")
        chalkboost("compare", config, show=True)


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
