"""Did it help? Two recorded runs, scored on the rows that both held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from pipeline.engine.hashing import recall
from pipeline.engine.records import Record
from pipeline.errors import UserError
from pipeline.intervals import FEWEST_STUDENTS, Estimate
from pipeline.report.holdout import METRIC_NAMES, TARGET_NAMES, Holdout
from pipeline.training.evaluation import CHOSEN, HOLDOUT_ROWS, METRICS, VERSION

_TASK = "metrics"
_HIGHER_IS_BETTER = ("auc", "accuracy")
_READINGS = {1: "better", 0: "", -1: "worse"}


@dataclass(frozen=True)
class Scored:
    """A recorded run that scored the holdout."""

    record: Record

    @staticmethod
    def holds(record: Record) -> bool:
        return record.file(_TASK, METRICS) is not None

    @property
    def metrics(self) -> dict[str, Any]:
        metrics = recall(self._file(METRICS))
        if metrics.get("version") != VERSION:
            raise self.record.damaged()
        return metrics

    @property
    def data(self) -> str:
        """The digest of the log."""
        return str(self.record.parts["split"]["inputs"]["data"])

    def rows(self) -> pl.DataFrame:
        try:
            return pl.read_parquet(self._file(HOLDOUT_ROWS), glob=False)
        except pl.exceptions.PolarsError:
            raise self.record.damaged() from None

    def _file(self, name: str) -> Path:
        if path := self.record.file(_TASK, name):
            return path
        raise self.record.damaged()


@dataclass(frozen=True)
class Difference:
    """One metric of the served model in two runs."""

    target: str
    metric: str
    before: Estimate
    after: Estimate

    @property
    def change(self) -> Estimate:
        return self.after - self.before

    @property
    def reading(self) -> str:
        """`better`, `worse`, or nothing where the interval holds zero."""
        return _READINGS[self.change.sign * (1 if self.metric in _HIGHER_IS_BETTER else -1)]


@dataclass(frozen=True)
class Comparison:
    """`notes` say which rows were paired. With none to pair, there are no `differences`."""

    numbers: tuple[int, int]
    notes: list[str]
    differences: list[Difference]

    def table(self) -> list[dict[str, object]]:
        return [
            {
                "task": each.target,
                "metric": METRIC_NAMES[each.metric],
                f"run {self.numbers[0]}": each.before.value,
                f"run {self.numbers[1]}": each.after.value,
                "difference": None if each.change.value is None else _signed(each.change.value),
                "95% interval": " to ".join(map(_signed, each.change.interval or ())),
                "": each.reading,
            }
            for each in self.differences
        ]

    def verdicts(self) -> list[str]:
        """A sentence for each target. It rests on log loss alone, since one of many metrics often moves by chance."""
        losses = (each for each in self.differences if each.metric == "log_loss")
        return [f"At predicting {TARGET_NAMES[each.target]}, {self._verdict(each)}." for each in losses]

    def _verdict(self, loss: Difference) -> str:
        before, after = self.numbers
        if loss.change.interval is None:
            return f"there is no verdict: an interval needs {FEWEST_STUDENTS} students"
        if not loss.change.draws.any():
            return "the two runs score exactly the same"
        if loss.reading:
            return f"run {after} is {loss.reading} than run {before}"
        return "there is no clear difference: the change in log loss could be chance"


def pick(history: Sequence[Record], numbers: Sequence[int]) -> tuple[Scored, Scored]:
    """The runs with these two numbers. One number is set against the latest run, and none gives the last two."""
    scored = {record.number: Scored(record) for record in history if Scored.holds(record)}
    if len(numbers) > 2:
        raise UserError(f"Give two run numbers, not {len(numbers)}.")
    for number in numbers:
        if number not in scored:
            known = any(record.number == number for record in history)
            problem = f"Run {number} did not score the holdout" if known else f"There is no run {number}"
            raise UserError(f"{problem}. `chalkboost compare --list` shows the runs.")
    if len(scored) < 2:
        raise UserError(
            f"Comparing needs two runs that scored the holdout, and the record has {len(scored)}. "
            "Change a setting or a feature, and run again."
        )
    before, after = [*numbers, *list(scored)[len(scored) - 2 + len(numbers) :]]
    if before == after:
        raise UserError(f"That would compare run {before} with itself. Give two different run numbers.")
    return scored[before], scored[after]


def compare(before: Scored, after: Scored) -> Comparison:
    numbers, whole = (before.record.number, after.record.number), (before.rows(), after.rows())
    old, new = map(Holdout, paired(*whole, same_data=before.data == after.data))
    notes = [] if before.data == after.data else ["The two runs read different data."]
    if (was := before.metrics["protocol"]) != (now := after.metrics["protocol"]):
        notes.append(f"Under {was} and {now} a row sees different answers, so one run had an easier task.")
    if old.rows.is_empty():
        return Comparison(numbers, [*notes, "No row was held out by both runs, so they cannot be compared."], [])
    size = f"{len(old.rows):,} answers from {old.resampler.students:,} students"
    if len(old.rows) == len(whole[0]) == len(whole[1]):
        notes.append(f"Both runs held out the same {size}.")
    else:
        notes.append(
            f"The runs held out {len(whole[0]):,} and {len(whole[1]):,} answers. Only those in both count: {size}."
        )
    targets = [target for target in before.metrics[CHOSEN] if target in after.metrics[CHOSEN]]
    return Comparison(numbers, notes, [each for target in targets for each in _differences(target, old, new)])


def paired(before: pl.DataFrame, after: pl.DataFrame, *, same_data: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that both hold, lined up. Across two logs, a row is known by its ids, result and step."""
    key = ["at"] if same_data else ["student", "question", "step", "correct"]
    repeat = pl.lit(0) if same_data else pl.int_range(pl.len()).over(key)
    left, right = (rows.select(*key, repeat=repeat).with_row_index() for rows in (before, after))
    both = left.join(right, on=[*key, "repeat"], maintain_order="left")
    before, after = before[both["index"]], after[both["index_right"]]
    # The two logs may differ in who copies whom, and a paired interval must resample both alike.
    units = [rows["unit"] for rows in (after, before) if "unit" in rows][:1]
    return before.with_columns(units), after.with_columns(units)


def _differences(target: str, old: Holdout, new: Holdout) -> list[Difference]:
    if target == "option":
        known = old.rows[f"hit:{CHOSEN}"].is_not_nan() & new.rows[f"hit:{CHOSEN}"].is_not_nan()
        if not known.any():
            return []
        old, new = Holdout(old.rows.filter(known)), Holdout(new.rows.filter(known))
    before, after = old.scores(target, CHOSEN), new.scores(target, CHOSEN)
    return [Difference(target, metric, before[metric], after[metric]) for metric in before]


def _signed(value: float) -> str:
    return f"{value:+z.5f}"
