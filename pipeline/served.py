"""A model as users hold it."""

from collections.abc import Iterable
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, overload

from pipeline.engine.resources import refuse_forked
from pipeline.errors import UserError, warn_of
from pipeline.folders import writing_whole
from pipeline.tables.frames import is_pandas

if TYPE_CHECKING:
    import polars as pl

    from pipeline.serving.explaining import Explainer
    from pipeline.serving.gradebook import Gradebook
    from pipeline.serving.monitoring import Checkup
    from pipeline.training.model import TrainedModel

Table: TypeAlias = "str | Path | pl.DataFrame"
Students: TypeAlias = Iterable[object] | str | int | None


class Model:
    """A trained model. Tables may be paths, polars frames or pandas frames, with the training log's column names."""

    def __init__(self, trained: "TrainedModel") -> None:
        self.trained = trained

    def __reduce__(self) -> NoReturn:
        raise UserError("A model cannot be pickled or copied. Use `model.save(folder)` and `pipeline.load(folder)`.")

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The holdout's figures, as in metrics.json. A model of format 1 has none."""
        return self.trained.evaluation.metrics if self.trained.evaluation else None

    @property
    def answers(self) -> int:
        """How many answers it holds."""
        return len(self.trained.answers)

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

    def explain(self, rows: Any, history: Any = None, *, features: bool = False) -> "pl.DataFrame":
        """Each prediction as a few reasons: `row` (from 0), `reason` and `logit`, and with `features` each `feature`.

        A row's logits add up to that of its `p_correct`.
        """
        refuse_forked()
        read, table = self.explainer.explain(rows, history, features)
        warn_of(read.warnings)
        return table

    def mastery(self, students: Students = None, history: Any = None, *, at: date | None = None) -> "pl.DataFrame":
        """Each student's chance on a typical question of each subject, now or `at` a date, with its 90% interval.

        Named `students`, new ones included, get every subject. Otherwise each student gets the subjects they have met.
        """
        from pipeline.serving.mastery import named, standings

        refuse_forked()
        cohort = self.gradebook.cohort(students, history, at)
        warn_of(cohort.warnings)
        return named(standings(cohort, every_subject=students is not None), cohort.catalog)

    def recommend(
        self, students: Students, n: int = 5, history: Any = None, *, chance: float = 0.7, repeats: bool = False
    ) -> "pl.DataFrame":
        """Up to `n` questions for each of `students`, or for everyone given None, in weak or fading subjects.

        Each is near the `chance` of success asked for. Without `repeats`, it is one that the student has not answered.
        """
        from pipeline.serving.recommending import Wish, recommend

        refuse_forked()
        wish, cohort = Wish(n, chance, repeats), self.gradebook.cohort(students, history)
        warn_of(cohort.warnings)
        return recommend(self.trained, cohort, wish, history)

    def update(self, answers: Any) -> "Model":
        """A new model that also holds `answers`, with feature state refitted and the same learners.

        Answers that this one holds already are left out, and it is left unchanged.
        """
        from pipeline.serving.updating import with_table

        refuse_forked()
        trained, warnings = with_table(self.trained, answers)
        warn_of(warnings)
        return Model(trained)

    def evaluate(self, rows: Any) -> "Checkup":
        """Scores on those labelled `rows` that the model does not hold, and a `verdict` on drift."""
        from pipeline.serving.monitoring import check_up

        refuse_forked()
        return check_up(self.trained, rows)

    @cached_property
    def gradebook(self) -> "Gradebook":
        from pipeline.serving.gradebook import Gradebook

        return Gradebook.of(self.trained)

    @cached_property
    def explainer(self) -> "Explainer":
        from pipeline.serving.explaining import Explainer

        return Explainer(self.trained)
