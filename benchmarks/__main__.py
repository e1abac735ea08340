"""The speed benchmarks, on simulated logs read from CSV. Each ratio comes from one run of this command."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cyclopts

from benchmarks._cases import Case
from benchmarks._measuring import CLASS, MEDIUM, Cost, chalkboost, cold_run, python, simulated, work_folder
from benchmarks.baseline import compare
from benchmarks.commands import time_parts
from pipeline.engine.pruning import size_of
from pipeline.files import read_json

FULL = 15_867_850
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
            for protocol in ("completion", "forecast"):
                print(f"{answers:,} answers, {protocol}", flush=True)
                python("benchmarks.encodings", simulated(self.work, answers), "--protocol", protocol, show=True)

    def reading(self) -> None:
        for answers in self._sizes:
            folder = simulated(self.work, answers)
            ours = cold_run(self.work / "reading", "--answers", folder, "--preset", "fast", stages=("data",))
            usual = python("benchmarks.reading", folder)
            print(f"  {answers:,} answers: {ours}; pandas {usual}; {usual.seconds / ours.seconds:.1f}x", flush=True)

    def baseline(self) -> None:
        for case in [*([Case.real(self.eedi)] if self.eedi else []), Case.simulated(self.work, MEDIUM)]:
            compare(case, self.work)

    def shapes(self) -> None:
        python("benchmarks.shapes", self.work, show=True)

    def commands(self) -> None:
        time_parts(self.work)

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
        _, loss = Case.simulated(self.work, answers).scores(root / "outputs" / "predictions.csv")
        cache = size_of(root / "outputs" / "cache") / 1e9
        return f"{self._costs[root]}, log loss {loss:.4f}, {cache:.1f} GB of cache"


def main(*parts: str, full: bool = False, work: Path | None = None, eedi: Path | None = None) -> None:
    """Run the speed benchmarks on simulated logs.

    The other scripts in benchmarks/ are run by name, as in `python -m benchmarks.release --help`. Run that way,
    `baseline` and `commands` let you choose rows and sizes.

    Args:
        parts: Any of encodings, reading, baseline, shapes, commands and compiling, which are the default, and of fast,
            default, winner and growth, which use 15.9M answers.
        full: Run every part by default, and add 15.9M answers to encodings and reading.
        work: A folder in which to keep the logs and projects.
        eedi: A real case for baseline: a folder with truth.csv, and input/ in the Eedi layout with test.csv.
    """
    with work_folder(work) as folder:
        bench = Bench(folder, full, eedi)
        known: dict[str, Callable[[], None]] = {name: getattr(bench, name) for name in USUAL}
        known |= {name: partial(bench.preset, name) for name in LARGE} | {"growth": bench.growth}
        if unknown := set(parts) - known.keys():
            raise SystemExit(f"There is no part '{min(unknown)}'. Choose from: {', '.join(known)}.")
        bench.warm_up()
        for part in parts or (known if full else USUAL):
            print(f"\n== {part}", flush=True)
            known[part]()


if __name__ == "__main__":
    cyclopts.App(name="python -m benchmarks", default_command=main)()
