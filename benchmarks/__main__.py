"""The speed benchmarks, on simulated logs read from CSV. Each ratio comes from one run of this command.

    python -m benchmarks [PART ...] [--full] [--work DIR] [--eedi FOLDER]

The parts are encodings, reading, baseline, shapes, commands and compiling. --full adds fast, default, winner and
growth, on 15.9M answers.
"""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cyclopts
import polars as pl
from sklearn.metrics import log_loss

from benchmarks._measuring import Cost, chalkboost, cold_run, python, simulated
from benchmarks.commands import time_everything
from pipeline.engine.pruning import size_of
from pipeline.files import read_json

CLASS, MEDIUM, FULL = 600, 1_400_000, 15_867_850
USUAL, LARGE = ("encodings", "reading", "baseline", "shapes", "commands", "compiling"), ("fast", "default", "winner")


@dataclass(frozen=True)
class Bench:
    work: Path
    full: bool
    eedi: Path | None
    _costs: dict[Path, Cost] = field(default_factory=dict)

    @property
    def _sizes(self) -> tuple[int, ...]:
        return (MEDIUM, FULL) if self.full else (MEDIUM,)

    def warm_up(self) -> None:
        """Compile the kernels, so that no timed command pays for that."""
        for protocol in ("completion", "forecast"):
            options = ("--answers", simulated(self.work, CLASS), "--protocol", protocol)
            cold_run(self.work / "warm-up", *options, stages=("columns",))

    def encodings(self) -> None:
        for answers in self._sizes:
            print(f"{answers:,} answers", flush=True)
            python("benchmarks.encodings", simulated(self.work, answers), show=True)

    def reading(self) -> None:
        for answers in self._sizes:
            folder = simulated(self.work, answers)
            ours = cold_run(self.work / "reading", "--answers", folder, "--preset", "fast", stages=("data",))
            usual = python("benchmarks.reading", folder)
            print(f"  {answers:,} answers: {ours}; pandas {usual}; {usual.seconds / ours.seconds:.1f}x", flush=True)

    def baseline(self) -> None:
        """The fast preset beside the usual script. Predictions for --eedi stay in the work folder, to be scored."""
        for folder in [simulated(self.work, MEDIUM), *filter(None, [self.eedi])]:
            root, theirs = self.work / f"fast-{folder.name}", self.work / f"baseline-{folder.name}.csv"
            ours = cold_run(root, "--answers", folder, "--preset", "fast")
            usual = python("benchmarks.baseline", folder, theirs)
            print(f"{folder.name}\n  fast      {ours}{_loss(folder, root / 'outputs' / 'predictions.csv')}")
            print(f"  baseline  {usual}{_loss(folder, theirs)}\n  {usual.seconds / ours.seconds:.1f}x", flush=True)

    def shapes(self) -> None:
        python("benchmarks.shapes", self.work, show=True)

    def commands(self) -> None:
        dict(time_everything(self.work / "warm-up", CLASS))
        small = dict(time_everything(self.work / f"commands-{CLASS}", CLASS))
        print(f"  {'seconds':<40}{'class of 30':>12}{'1.4M answers':>14}")
        for label, seconds in time_everything(self.work / f"commands-{MEDIUM}", MEDIUM):
            print(f"  {label:<40}{small[label]:12.3g}{seconds:14.3g}", flush=True)

    def compiling(self) -> None:
        """A first run after an install, which finds no compiled kernel, beside a later one."""
        for preset in ("fast", "default"):
            options = (self.work / "compiling", "--answers", simulated(self.work, CLASS), "--preset", preset)
            with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
                first, later = cold_run(*options).seconds, cold_run(*options).seconds
            print(f"  {preset:<10}first {first:.1f} s, later {later:.1f} s", flush=True)

    def preset(self, name: str) -> None:
        root = self._trained(name, "completion", FULL)
        cached = min(chalkboost("run", root).seconds for _ in range(4))
        print(f"  {self._summary(root, FULL)}; cached run {cached:.2f} s", flush=True)

    def growth(self) -> None:
        """Each stage of the default preset, at a tenth of the challenge's size and at all of it."""
        for protocol in ("completion", "forecast"):
            runs = []
            for answers in (FULL // 10, FULL):
                root = self._trained("default", protocol, answers)
                print(f"{protocol}, {answers:,} answers: {self._summary(root, answers)}", flush=True)
                runs.append({stage["name"]: stage for stage in read_json(root / "outputs" / "run.json")["stages"]})
            for name, large in runs[1].items():
                time, memory = (large[key] / runs[0][name][key] for key in ("build_seconds", "peak_mb"))
                seconds, size = large["build_seconds"], large["peak_mb"] / 1e3
                print(f"  {name:<20}{seconds:8.1f} s{time:6.1f}x{size:7.1f} GB{memory:6.1f}x", flush=True)

    def _trained(self, preset: str, protocol: str, answers: int) -> Path:
        """A project after its cold run, which parts of one benchmark share."""
        if (root := self.work / f"{preset}-{protocol}-{answers}") not in self._costs:
            options = ("--answers", simulated(self.work, answers), "--preset", preset, "--protocol", protocol)
            self._costs[root] = cold_run(root, *options)
        return root

    def _summary(self, root: Path, answers: int) -> str:
        loss = _loss(simulated(self.work, answers), root / "outputs" / "predictions.csv")
        return f"{self._costs[root]}{loss}, {size_of(root / 'outputs' / 'cache') / 1e9:.1f} GB of cache"


def _loss(folder: Path, predictions: Path) -> str:
    truth = folder / "truth" / "test.parquet"
    if not truth.exists():
        return ""
    return f", log loss {log_loss(pl.read_parquet(truth)['IsCorrect'], pl.read_csv(predictions)['p_correct']):.4f}"


def main(*parts: str, full: bool = False, work: Path | None = None, eedi: Path | None = None) -> None:
    """`work` keeps the logs and projects. `eedi` is a real folder, with test.csv, for the baseline part."""
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((work or Path(scratch)).resolve(), full, eedi)
        known: dict[str, Callable[[], None]] = {name: getattr(bench, name) for name in USUAL}
        known |= {name: partial(bench.preset, name) for name in LARGE} | {"growth": bench.growth}
        if unknown := set(parts) - known.keys():
            raise SystemExit(f"There is no part '{min(unknown)}'. Choose from: {', '.join(known)}.")
        bench.warm_up()
        for part in parts or (known if full else USUAL):
            print(f"\n== {part}", flush=True)
            known[part]()


if __name__ == "__main__":
    cyclopts.run(main)
