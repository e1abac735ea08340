"""The speed benchmarks, on simulated logs read from CSV. Each ratio comes from one run of this command.

    python -m benchmarks [PART ...] [--full] [--work DIR] [--eedi FOLDER]

The parts are encodings, baseline, scoring and shapes. --full adds fast, default, winner and growth, on 15.9M answers.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cyclopts
import polars as pl
from sklearn.metrics import log_loss

from benchmarks._measuring import chalkboost, cold_run, gigabytes_in, python, simulated
from pipeline.files import read_json

MEDIUM, FULL = 1_400_000, 15_867_850


@dataclass(frozen=True)
class Bench:
    work: Path
    full: bool
    eedi: Path | None

    def encodings(self) -> None:
        for answers in (MEDIUM, FULL)[: 1 + self.full]:
            print(f"{answers:,} answers", flush=True)
            python("benchmarks.encodings", simulated(self.work, answers), show=True)

    def baseline(self) -> None:
        """The fast preset beside the usual script. Predictions for --eedi stay in the work folder, to be scored."""
        for folder in [simulated(self.work, MEDIUM), *filter(None, [self.eedi])]:
            root, theirs = self.work / f"fast-{folder.name}", self.work / f"baseline-{folder.name}.csv"
            ours, usual = (
                cold_run(root, "--answers", folder, "--preset", "fast"),
                python("benchmarks.baseline", folder, theirs),
            )
            print(f"{folder.name}\n  fast      {ours}{_loss(folder, root / 'outputs' / 'predictions.csv')}")
            print(f"  baseline  {usual}{_loss(folder, theirs)}\n  {usual.seconds / ours.seconds:.1f}x", flush=True)

    def scoring(self) -> None:
        for preset, answers in (("fast", MEDIUM), ("default", 40_000)):
            folder, root = simulated(self.work, answers), self.work / f"scoring-{preset}"
            cold_run(root, "--answers", folder, "--preset", preset)
            print(f"{preset}, trained on {answers:,} answers", flush=True)
            python("benchmarks.scoring", root, folder / "test.csv", show=True)

    def shapes(self) -> None:
        python("benchmarks.shapes", self.work, show=True)

    def preset(self, name: str) -> None:
        folder, root = simulated(self.work, FULL), self.work / f"{name}-{FULL}"
        cost = cold_run(root, "--answers", folder, "--preset", name)
        cached = min(chalkboost("run", root / "stages.yaml").seconds for _ in range(4))
        loss, cache = _loss(folder, root / "outputs" / "predictions.csv"), gigabytes_in(root / "outputs" / "cache")
        print(f"  {cost}{loss}, {cache:.1f} GB of cache; cached run {cached:.2f} s", flush=True)

    def growth(self) -> None:
        """Each stage of the default preset, at a tenth of the challenge's size and at all of it."""
        for protocol in ("completion", "forecast"):
            runs = []
            for answers in (FULL // 10, FULL):
                root = self.work / (f"default-{answers}" if protocol == "completion" else f"{protocol}-{answers}")
                if not (root / "outputs" / "run.json").exists():
                    cold_run(root, "--answers", simulated(self.work, answers), "--protocol", protocol)
                runs.append({stage["name"]: stage for stage in read_json(root / "outputs" / "run.json")["stages"]})
            print(protocol)
            for name, large in runs[1].items():
                time, memory = (large[key] / runs[0][name][key] for key in ("build_seconds", "peak_mb"))
                seconds, size = large["build_seconds"], large["peak_mb"] / 1e3
                print(f"  {name:<20}{seconds:8.1f} s{time:6.1f}x{size:7.1f} GB{memory:6.1f}x")


def _loss(folder: Path, predictions: Path) -> str:
    truth = folder / "truth" / "test.parquet"
    if not truth.exists():
        return ""
    return f", log loss {log_loss(pl.read_parquet(truth)['IsCorrect'], pl.read_csv(predictions)['p_correct']):.4f}"


def main(*parts: str, full: bool = False, work: Path | None = None, eedi: Path | None = None) -> None:
    """`work` keeps the logs and projects. `eedi` is a real folder, with test.csv, for the baseline part."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((work or Path(scratch)).resolve(), full, eedi)
        usual: dict[str, Callable[[], None]] = {
            name: getattr(bench, name) for name in ("encodings", "baseline", "scoring", "shapes")
        }
        large = {name: partial(bench.preset, name) for name in ("fast", "default", "winner")} | {"growth": bench.growth}
        # This compiles the kernels, so that no timed command pays for that.
        cold_run(bench.work / "warm-up", "--answers", simulated(bench.work, 5_000), "--preset", "fast")
        for part in parts or [*usual, *(large if full else ())]:
            print(f"\n== {part}", flush=True)
            (usual | large)[part]()


if __name__ == "__main__":
    cyclopts.run(main)
