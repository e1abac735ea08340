"""This release beside another, which is installed in its own environment. Both read the same files, and take turns.

python -m benchmarks.release [CASE ...] [--other PYTHON] [--simulated ANSWERS] [--preset fast] [--rare PROTOCOL]
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Literal

import cyclopts
import loky
import polars as pl

import pipeline
from benchmarks import shapes
from benchmarks._cases import Case
from benchmarks._measuring import Cost, cold_run, measure, work_folder
from pipeline.data.roles import USUAL_NAMES
from pipeline.engine.resources import thread_environment
from pipeline.files import read_json
from pipeline.tables.headers import find_column

_PREDICTING = Path(__file__).resolve().with_name("_predicting.py")
_STUDENTS, _RARE = 27, "500,000 questions seen once or twice"


@dataclass(frozen=True)
class Release:
    name: str
    python: Path
    path: str
    threads: int
    work: Path

    def run(self, *arguments: object) -> Cost:
        """-P keeps the current folder, and a script's own, off the import path."""
        environment = thread_environment(self.threads) | {"PYTHONPATH": self.path}
        return measure([self.python, "-P", *arguments], environment)

    def chalkboost(self, *arguments: object) -> Cost:
        return self.run("-m", "pipeline", *arguments)

    def train(self, project: str, *init: object, sets: Sequence[str] = (), stages: tuple[str, ...] = ()) -> Cost:
        """A cold run, with a word if it had to compile a kernel."""
        overrides, kernels = (f"threads={self.threads}", *sets), self._kernels()
        cost = cold_run(self.root(project), *init, overrides=overrides, stages=stages, program=self.chalkboost)
        if project != "warm-up" and (compiled := len(self._kernels() - kernels)):
            print(f"  {self.name}: the next time includes compiling {compiled} kernels", flush=True)
        return cost

    def root(self, project: str) -> Path:
        return self.work / self.name / project

    def _kernels(self) -> set[Path]:
        """numba's files of compiled code."""
        sites = [Path(self.path)] if self.path else self.python.parents[1].glob("lib/*/site-packages")
        return {file for site in sites for name in ("pipeline", "features") for file in (site / name).rglob("*.nbc")}


def _row(work: str, release: str, cpu: float, wall: float, rest: str = "") -> None:
    print(f"  {work:<20}{release:<7}{cpu:10.4g}{wall:10.4g}{rest}", flush=True)


def _ratios(work: str, times: Mapping[str, Sequence[float]], rest: str = "") -> None:
    """How many times quicker this release is, in CPU and wall time."""
    if "other" in times:
        cpu, wall = (theirs / ours for theirs, ours in zip(times["other"], times["this"], strict=True))
        print(f"  {work:<20}{'ratio':<7}{cpu:9.2f}x{wall:9.2f}x{rest}", flush=True)


def _heading(title: str) -> None:
    print(f"\n{title}\n{'':<29}{'CPU s':>10}{'wall s':>10}{'GB':>8}{'AUC':>9}{'log loss':>10}", flush=True)


def cold_runs(releases: Sequence[Release], case: Case, preset: str, repeats: int) -> None:
    costs: dict[str, list[Cost]] = {release.name: [] for release in releases}
    scores, project = {}, f"{case.name}-{preset}"
    for release in [*releases] * repeats:
        costs[release.name].append(cost := release.train(project, *case.init, "--preset", preset))
        auc, loss = scores[release.name] = case.scores(release.root(project) / "outputs" / "predictions.csv")
        _row("cold run", release.name, cost.cpu, cost.seconds, f"{cost.gigabytes:8.2f}{auc:9.4f}{loss:10.5f}")
    if "other" in costs:
        times = {name: (median(c.cpu for c in each), median(c.seconds for c in each)) for name, each in costs.items()}
        theirs, ours = (max(cost.gigabytes for cost in costs[name]) for name in ("other", "this"))
        auc, loss = (new - old for new, old in zip(scores["this"], scores["other"], strict=True))
        _ratios("cold run", times, f"{theirs / ours:7.2f}x{auc:+9.4f}{loss:+10.5f}")


def scoring(releases: Iterable[Release], case: Case, preset: str, work: Path) -> None:
    _next_questions(case).write_parquet(upcoming := work / "next.parquet")
    times: dict[str, dict[str, list[float]]] = {}
    for release in releases:
        project = release.root(f"{case.name}-{preset}")
        release.run(_PREDICTING, project, case.test, upcoming, release.threads, work / "times.json")
        for name, seconds in read_json(work / "times.json").items():
            times.setdefault(name, {})[release.name] = seconds
            _row(name, release.name, *seconds)
    for name, each in times.items():
        _ratios(name, each)


def _next_questions(case: Case) -> pl.DataFrame:
    """Ten of the log's questions for each of some of its students, as ids alone."""
    log = pl.read_csv(case.answers, infer_schema_length=None)
    ids = (log[str(find_column(log.columns, USUAL_NAMES[role]))].unique().sort() for role in ("student", "question"))
    students, questions = (each.shuffle(seed=0).to_frame() for each in ids)
    return students.head(_STUDENTS).join(questions.head(10), how="cross")


def rare_questions(releases: Iterable[Release], protocol: str, work: Path, warm_up: bool) -> None:
    """The default's feature stages alone, on the log that benchmarks.shapes has for this."""
    _heading(f"{_RARE}, simulated, {protocol}")
    log, times = shapes.logs()[_RARE], {}
    for release in releases:
        for project, rows in [("warm-up", log.head(6_000))] * warm_up + [(f"rare-{protocol}", log)]:
            rows.write_csv(work / "rare.csv")
            init = ("--answers", work / "rare.csv", "--protocol", protocol)
            cost = release.train(project, *init, sets=["split.max_rows=100000"], stages=("columns",))
        times[release.name] = cost.cpu, cost.seconds
        _row("feature stages", release.name, cost.cpu, cost.seconds, f"{cost.gigabytes:8.2f}")
    _ratios("feature stages", times)


def main(
    *cases: Path,
    other: Path | None = None,
    simulated: tuple[int, ...] = (),
    rare: tuple[Literal["completion", "forecast"], ...] = (),
    preset: str = "default",
    repeats: int = 1,
    predict: bool = True,
    warm_up: bool = True,
    threads: int | None = None,
    keep: Path | None = None,
) -> None:
    """Time a cold `run` after `init`, and then `predict`. A ratio over 1 is in this release's favour.

    Args:
        cases: Folders with input/ and truth.csv.
        other: The Python of the other release's environment. Without it, only this release runs.
        simulated: Also a simulated log of this many answers. 600 is a class of 30. Repeatable.
        rare: Also the feature stages on 500,000 rare questions, under this protocol. Repeatable.
        preset: The preset that both releases use.
        repeats: Cold runs by each release. Ratios are of the medians.
        predict: Time batch scoring of the test file, and one student's next 10 questions (the median of 25).
        warm_up: First run a sample of each log, to compile kernels and bytecode.
        threads: For both releases. The default is every CPU.
        keep: A folder in which to keep the projects.
    """
    pythons = {"other": (other.absolute(), "")} if other else {}
    pythons["this"] = Path(sys.executable), str(Path(pipeline.__file__).resolve().parents[1])
    real, threads = list(map(Case.real, cases)), threads or loky.cpu_count()
    with work_folder(keep) as work:
        releases = [Release(name, *each, threads, work) for name, each in pythons.items()]
        for case in [*real, *(Case.simulated(work, answers) for answers in simulated)]:
            _heading(f"{case.name}, {preset} preset, threads: {threads}")
            for release in releases * warm_up:
                release.train("warm-up", *case.sample(work).init, "--preset", preset)
            cold_runs(releases, case, preset, repeats)
            if predict:
                scoring(releases, case, preset, work)
        for protocol in rare:
            rare_questions(releases, protocol, work, warm_up)


if __name__ == "__main__":
    cyclopts.run(main)
