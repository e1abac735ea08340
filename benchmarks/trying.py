"""`try-feature` against a cold run, and its interval against that of `compare`, for one new feature.

python -m benchmarks.trying ANSWERS [--protocol forecast] [--preset default]
"""

import os
import shutil
import tempfile
from pathlib import Path

import cyclopts

from benchmarks._measuring import chalkboost
from pipeline.engine.records import records
from pipeline.files import read_json
from pipeline.report.comparison import compare, pick


def cpu_seconds(*arguments: object) -> float:
    before = os.times()
    chalkboost(*arguments)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure(root: Path) -> None:
    config = root / "stages.yaml"
    chalkboost("run", config, "columns")  # compiles the kernels, so that no timed command pays for that
    shutil.rmtree(root / "outputs")
    cold = cpu_seconds("run", config)
    print(f"{'cold run':<22}{cold:7.1f} s of CPU")
    for label, name in {"first try-feature": "first", "a later try-feature": "later"}.items():
        chalkboost("new-feature", config, name)
        seconds = cpu_seconds("try-feature", config, name)
        print(f"{label:<22}{seconds:7.1f} s of CPU, {seconds / cold:.0%} of the cold run")
    (root / "features" / "first.py").unlink()
    chalkboost("run", config)
    tried, differences = (
        read_json(root / "outputs/tried/later.json")["gain"],
        compare(*pick(records(root / "outputs"), ())),
    )
    low, high = next(each for each in differences.differences if each.metric == "log_loss").change.interval or (0, 0)
    print(f"Widths of the 95% interval: try-feature {tried['high'] - tried['low']:.5f}, compare {high - low:.5f}")


def main(answers: Path, protocol: str = "completion", preset: str = "default") -> None:
    """The feature is the one that `new-feature` writes."""
    with tempfile.TemporaryDirectory() as root:
        chalkboost("init", root, "--answers", answers.resolve(), "--protocol", protocol, "--preset", preset)
        measure(Path(root))


if __name__ == "__main__":
    cyclopts.run(main)
