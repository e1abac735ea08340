"""Load a model over and over while runs and rollbacks replace it, and half of those are killed as they publish.

python -m benchmarks.publishing [--runs 60]
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cyclopts
import polars as pl

import pipeline
from benchmarks._measuring import chalkboost, simulated
from pipeline.errors import UserError

_VARIANTS = [f"split.seed={seed}" for seed in range(3)]


def _fingerprint(root: Path, rows: pl.DataFrame) -> tuple[float, ...]:
    return tuple(pipeline.load(root / "outputs" / "model").predict(rows)["p_correct"])


def _replace_often(root: Path, runs: int) -> int:
    """Return how many commands were killed."""
    chance, killed = random.Random(0), 0
    publishing = root / "outputs" / "cache" / "locks" / "outputs.json"
    for number in range(runs):
        command = ["rollback", str(root)] if number % 5 == 4 else ["run", str(root), "--set", _VARIANTS[number % 3]]
        publishing.unlink(missing_ok=True)
        process = subprocess.Popen([sys.executable, "-m", "pipeline", *command], stdout=subprocess.DEVNULL)
        if number % 2:
            while process.poll() is None and not publishing.exists():
                time.sleep(0.001)
            time.sleep(chance.uniform(0, 0.06))
            process.kill()
        killed += process.wait() < 0
    return killed


def main(runs: int = 60) -> None:
    """A load counts as whole if it predicts exactly as one of the models did when nothing else was running."""
    with tempfile.TemporaryDirectory() as scratch:
        root, data = Path(scratch, "project"), simulated(Path(scratch), 5_000)
        rows = pl.read_csv(data / "test.csv", glob=False).head(50)
        chalkboost("init", root, "--answers", data, "--preset", "fast")
        whole = {}
        for variant in _VARIANTS:
            chalkboost("run", root, "--set", variant)
            whole[_fingerprint(root, rows)] = f"whole, {variant}"
        seen: Counter[str] = Counter()
        with ThreadPoolExecutor(1) as pool:
            killed = pool.submit(_replace_often, root, runs)
            while not killed.done():
                try:
                    seen[whole.get(_fingerprint(root, rows), "MIXED")] += 1
                except UserError as error:
                    seen[f"REFUSED: {error}"] += 1
    print(f"{runs} commands, {killed.result()} of them killed; {seen.total()} loads")
    for outcome, count in sorted(seen.items()):
        print(f"  {count:6}  {outcome}")
    if seen.keys() - whole.values():
        raise SystemExit("Not every load was whole.")


if __name__ == "__main__":
    cyclopts.run(main)
