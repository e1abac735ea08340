"""How fast the Eedi layout becomes the canonical log, beside a pandas script that does the core of the same job.

python -m benchmarks.reading [--answers 15867850] [--folder EEDI_FOLDER]
"""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cyclopts
import polars as pl
import psutil

from pipeline.data.build import build_log
from pipeline.data.eedi import find_download
from pipeline.data.layout import find_layout, read_headers
from pipeline.data.rows import RowReader
from pipeline.data.settings import Reading
from pipeline.data.simulate import simulate


def write_simulation(answers: int, folder: Path) -> None:
    simulate(answers).write(folder)


def read_with_chalkboost(folder: Path, out: Path) -> None:
    tables, reading = find_download(folder).tables(), Reading()
    layout = find_layout(read_headers(tables, reading), reading, forecast=False, demographics=True)
    build_log(tables, layout, reading).save(out)


def read_with_pandas(folder: Path, out: Path) -> None:
    """Read, join, code the ids and sort. It checks nothing and writes nothing."""
    import pandas as pd

    tables = find_download(folder).tables()
    log = pd.read_csv(tables["answers"]).drop_duplicates("AnswerId")
    joins = [("details", "AnswerId", ["DateAnswered"]), ("students", "UserId", ["DateOfBirth"])]
    for name, key, dates in [*joins, ("questions", "QuestionId", [])]:
        if name in tables:
            table = pd.read_csv(tables[name], parse_dates=dates, date_format="ISO8601")
            table = table.dropna(subset=key).drop_duplicates(key).astype({key: "int64"})
            log = log.merge(table, on=key, how="left")
    for name in log.columns.intersection(["UserId", "QuestionId", "GroupId", "QuizId", "SchemeOfWorkId", "SubjectId"]):
        log[name] = pd.factorize(log[name], sort=True)[0]
    log.sort_values([name for name in ("UserId", "DateAnswered", "QuestionId") if name in log])


def timed(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def apart(function: Callable[..., None], *arguments: Any) -> tuple[float, float]:
    """Seconds and peak gigabytes, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        worker = psutil.Process(pool.submit(_process_id).result())
        job, peak = pool.submit(timed, function, *arguments), 0
        while not job.done():
            peak = max(peak, worker.memory_info().rss)
            time.sleep(0.01)
        return job.result(), peak / 1e9


def _process_id() -> int:
    return int(psutil.Process().pid)


def main(answers: int = 1_400_000, folder: Path | None = None) -> None:
    """Time reading `folder`, or a simulated log of `answers` answers."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        if folder is None:
            folder = out / "eedi"
            print(
                "Simulating {:,} answers: {:.1f} s, {:.2f} GB".format(
                    answers, *apart(write_simulation, answers, folder)
                )
            )
        ours, theirs = apart(read_with_chalkboost, folder, out), apart(read_with_pandas, folder, out)
        print("chalkboost: {:.1f} s, {:.2f} GB".format(*ours))
        print("pandas: {:.1f} s, {:.2f} GB".format(*theirs))
        print(f"Ratio: {theirs[0] / ours[0]:.1f}x in time, {theirs[1] / ours[1]:.1f}x in memory")
        download = find_download(folder)
        if test := download.find("test.csv") or download.test("private"):
            reader, rows = RowReader.load(out), pl.read_csv(test.read_bytes())
            print(f"Rows to score, from CSV: {rows.height / timed(reader.read, test) / 1e6:.1f}M a second")
            print(f"Ten rows to score: {1000 * sorted(timed(reader.read, rows[:10]) for _ in range(51))[25]:.1f} ms")


if __name__ == "__main__":
    cyclopts.run(main)
