"""A model as users hold it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from pipeline.engine.resources import refuse_forked
from pipeline.errors import warn_of
from pipeline.folders import writing_whole
from pipeline.tables.frames import is_pandas

if TYPE_CHECKING:
    import polars as pl

    from pipeline.training.model import TrainedModel

Table: TypeAlias = "str | Path | pl.DataFrame"


class Model:
    """A trained model. Tables may be paths, polars frames or pandas frames, with the training log's column names."""

    def __init__(self, trained: "TrainedModel") -> None:
        self.trained = trained

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The holdout's figures, as in metrics.json. A model of format 1 has none."""
        return self.trained.evaluation.metrics if self.trained.evaluation else None

    def save(self, folder: str | Path) -> None:
        """Write, in one step, what `pipeline.load` opens. Only an earlier model is ever replaced."""
        from pipeline.training.saving import save_model

        with writing_whole(Path(folder)) as draft:
            save_model(self.trained, draft)

    @overload
    def predict(self, rows: Table, history: Any = None) -> "pl.DataFrame": ...
    @overload
    def predict(self, rows: Any, history: Any = None) -> Any: ...
    def predict(self, rows: Any, history: Any = None) -> Any:
        """One row for each of `rows`, in order: its ids, `p_correct` and, where options are modelled, those.

        `history` holds answers that the model has not stored. A pandas frame gives one back, with the same index.
        """
        refuse_forked()
        read, predictions = self.trained.score(rows, history)
        warn_of(read.warnings)
        if not is_pandas(rows):
            return predictions
        from pandas import DataFrame

        return DataFrame({column.name: column.to_numpy() for column in predictions}, index=rows.index)

    def mastery(self, students: Sequence[object] | None = None, history: Any = None) -> "pl.DataFrame":
        """Each student's chance on the average question of each subject, with a 90% interval from `low` to `high`.

        Named `students`, new ones included, get every subject. Otherwise each student gets the subjects they have met.
        """
        import polars as pl

        refuse_forked()
        return pl.concat(self.trained.mastery([students] if isinstance(students, str) else students, history))
