"""The Python API: `run` a project, `load` its model, and `predict` with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

from pipeline.planning import Run
from pipeline.planning import run_project as run
from pipeline.planning.plan import model_folder

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Model", "Run", "load", "run"]

Table: TypeAlias = "str | Path | pl.DataFrame"


class Model:
    """A saved model. Tables may be paths, polars frames or pandas frames, with the training log's column names."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        from pipeline.training.model import SavedModel

        self._saved = SavedModel(folder, threads)

    @overload
    def predict(self, rows: Table, history: Any = None) -> "pl.DataFrame": ...
    @overload
    def predict(self, rows: Any, history: Any = None) -> Any: ...

    def predict(self, rows: Any, history: Any = None) -> Any:
        """One row for each of `rows`, in order: its ids, `p_correct` and, where options are modelled, those.

        `history` holds answers that the model has not stored. A pandas frame gives one back, with the same index.
        """
        _, predictions = self._saved.score(_table(rows), _table(history))
        if not _is_pandas(rows):
            return predictions
        return type(rows)({column.name: column.to_numpy() for column in predictions}, index=rows.index)

    def mastery(self, students: Sequence[object] | None = None, history: Any = None) -> "pl.DataFrame":
        """Each student's chance on the average question of each subject, with a 90% interval from `low` to `high`.

        Named `students`, new ones included, get every subject. Otherwise each student gets the subjects they have met.
        """
        import polars as pl

        return pl.concat(self._saved.mastery([students] if isinstance(students, str) else students, _table(history)))


def load(path: str | Path, threads: int | None = None) -> Model:
    """Load a model folder, or the model of the project at `path`. This runs the feature files saved in it."""
    return Model(model_folder(path), threads)


def _is_pandas(table: object) -> bool:
    return type(table).__module__.partition(".")[0] == "pandas"


def _table(table: Any) -> Any:
    import polars as pl

    if isinstance(table, str):
        return Path(table)
    if not _is_pandas(table):
        return table
    # polars' own conversion needs pyarrow for text, which would add 180 MB to every install.
    values = {str(name): column.astype(object).where(column.notna(), None).tolist() for name, column in table.items()}
    return pl.DataFrame(values, strict=False)
