"""Time against log loss: the presets beside the usual script, as it is and within the fast preset's budget.

python -m benchmarks.baseline [EEDI_CASE ...] [--simulated ANSWERS] [--skip usual] [--skip default]
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args

import cyclopts
from ruamel.yaml import YAML

from benchmarks._cases import Case
from benchmarks._measuring import Cost, chalkboost, cold_run, python, work_folder
from pipeline.engine.resources import thread_budget
from pipeline.presets.winner import KEYS

Row = Literal["fast", "budget", "default", "usual"]
_LABELS = {
    "fast": "the fast preset",
    "budget": "the usual script, on fast's budget",
    "default": "the default preset",
    "usual": "the usual script",
}
# AutoGluon's figures are for one case: 861 students of Eedi's Tasks 3 and 4, with this many of their answers hidden.
_RECORDED_TEST_ROWS = 30_136
_RECORDED = "AutoGluon 1.6.3, best_quality", 553, 0.7910, 0.5422


def budget_of_fast(case: Case, work: Path) -> dict[str, Any]:
    """The rows and LightGBM settings that `init` writes for the fast preset."""
    chalkboost("init", root := work / f"budget-{case.name}", *case.init, "--preset", "fast")
    config = YAML(typ="safe").load(root / "stages.yaml")
    (root / "stages.yaml").unlink()
    return {"rows": config["split"]["max_rows"], **config["stages"]["meta"]["models"]["lightgbm"]}


def _run(row: Row, case: Case, work: Path, warm_up: bool) -> tuple[Cost, Path]:
    """The cost, and the file of predictions."""
    root = work / f"{row}-{case.name}"
    if row in ("fast", "default"):
        for each in [case.sample(work), case] if warm_up else [case]:
            cost = cold_run(root, *each.init, "--preset", row)
        return cost, root / "outputs" / "predictions.csv"
    budget = ["--budget", json.dumps(budget_of_fast(case, work))] if row == "budget" else []
    predictions = work / f"{root.name}.csv"
    return python("benchmarks.usual", case.folder, predictions, *KEYS, *budget), predictions


def compare(case: Case, work: Path, skip: Collection[Row] = (), warm_up: bool = True) -> None:
    print(f"\n{case.name}, threads: {thread_budget(None)}")
    print(f"{'':<38}{'wall s':>8}{'CPU s':>8}{'GB':>7}{'AUC':>8}{'log loss':>10}", flush=True)
    for row in (row for row in get_args(Row) if row not in skip):
        cost, predictions = _run(row, case, work, warm_up)
        auc, loss = case.scores(predictions)
        figures = f"{cost.seconds:8.1f}{cost.cpu:8.1f}{cost.gigabytes:7.2f}{auc:8.4f}{loss:10.4f}"
        print(f"  {_LABELS[row]:<36}{figures}", flush=True)
    if len(case.truth) == _RECORDED_TEST_ROWS and case.answers.name == "train_task_3_4.csv":
        name, seconds, auc, loss = _RECORDED
        print(f"  {name:<36}{seconds:8.1f}{'':15}{auc:8.4f}{loss:10.4f}  recorded earlier, and not run again")


def main(
    *cases: Path,
    simulated: tuple[int, ...] = (),
    skip: tuple[Row, ...] = (),
    warm_up: bool = True,
    keep: Path | None = None,
) -> None:
    """Each row is a whole command, from CSV files to predictions. The default preset also models the options.

    Args:
        cases: Folders with truth.csv, and input/ in the Eedi layout with test.csv.
        simulated: Also a simulated log of this many answers. Repeatable.
        skip: A row to leave out. `usual` is by far the slowest on a large log. Repeatable.
        warm_up: First run each preset on a sample of the log, to compile kernels and bytecode.
        keep: A folder in which to keep the projects and predictions.
    """
    with work_folder(keep) as work:
        for case in [*map(Case.real, cases), *(Case.simulated(work, answers) for answers in simulated)]:
            compare(case, work, skip, warm_up)


if __name__ == "__main__":
    cyclopts.run(main)
