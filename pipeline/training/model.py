"""The saved model, and the one path by which rows are scored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.data.log import ANSWERS
from pipeline.data.rows import RowReader, Rows
from pipeline.engine.resources import thread_budget
from pipeline.errors import UserError
from pipeline.featurize.crossfit import describe_with, hiding
from pipeline.featurize.node import Node, Setting
from pipeline.featurize.state import load_state
from pipeline.featurize.tasks import STATES
from pipeline.featurize.view import at
from pipeline.files import read_json
from pipeline.latent.items import Items
from pipeline.latent.mastery import ALL, Mastery
from pipeline.tables.archives import Source
from pipeline.training.ensemble import Ensemble
from pipeline.training.examples import Examples, option_probabilities
from pipeline.training.known import PLACE, KnownAnswers, merge
from pipeline.training.saving import FORMAT, MANIFEST

Table = Source | pl.DataFrame
# A batch holds about this many answers, where one that is scored counts as several that are only history.
_BATCH_ROWS, _SCORED_WEIGHT, _MASTERY_STUDENTS = 2_000_000, 8, 1_000


class SavedModel:
    """Loading runs the feature files inside `folder`, so load only models that you trust."""

    def __init__(self, folder: Path, threads: int | None = None) -> None:
        if not (folder / MANIFEST).is_file():
            raise UserError(f"There is no saved model in {folder}. `chalkboost run` makes one.")
        try:
            self._load(folder, read_json(folder / MANIFEST), thread_budget(threads))
        except (OSError, ValueError, EOFError, KeyError, pl.exceptions.PolarsError) as error:
            raise UserError(f"The model in {folder} is damaged ({error}). `chalkboost run` rebuilds it.") from error

    def _load(self, folder: Path, manifest: dict[str, Any], threads: int) -> None:
        if manifest["format"] != FORMAT:
            raise UserError(f"The model in {folder} has format {manifest['format']}, not {FORMAT}. Upgrade chalkboost.")
        self.protocol: str = manifest["protocol"]
        self.reader = RowReader.load(folder / "data")
        self._train_rows: int = manifest["train_rows"]
        self._known = KnownAnswers(pl.read_parquet(folder / "data" / ANSWERS, glob=False).rechunk())
        self._nodes = [
            replace(Node.load(spec["name"], spec["settings"], folder / spec["file"]), constants=spec["constants"])
            for spec in manifest["nodes"]
        ]
        self._states = {node.name: load_state(folder / STATES / node.name) for node in self._nodes}
        self._targets = {
            target: Ensemble.load(folder / "learners", spec, threads) for target, spec in manifest["targets"].items()
        }
        self._questions = load_state(folder / "questions")

    def score(
        self, rows: Table, history: Table | None = None, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> tuple[Rows, pl.DataFrame]:
        """The rows as they were read, and their predictions in the same order."""
        (*earlier, given), catalog = self.reader.read(*([] if history is None else [history]), rows)
        scored = given.coded if self.protocol == "forecast" else hiding(given.coded, np.zeros(len(given.coded), bool))
        scored = scored.with_columns(pl.int_range(pl.len()).alias(PLACE))
        width = 1 + catalog.size("option") * ("option" in self._targets)
        table, batches = np.empty((len(scored), width)), self._batches(scored["student"].to_numpy())
        for done, students in enumerate(batches):
            progress(done, len(batches))
            others = [self._known.of(students), *(_among(part.coded, students) for part in earlier)]
            log = merge(others, _among(scored, students) if len(batches) > 1 else scored)
            table[log[PLACE].drop_nulls().to_numpy()] = self._probabilities(log, catalog)
        columns = {"p_correct": pl.Series(table[:, 0])}
        if width > 1:
            options = catalog.ids["option"]
            columns["option"] = options.gather(table[:, 1:].argmax(axis=1))
            columns |= {f"p_option_{label}": pl.Series(table[:, number]) for number, label in enumerate(options, 1)}
        return given, given.ids.with_columns(**columns)

    def unfamiliar(self, rows: Rows) -> list[str]:
        """A sentence for each kind of id that the training log lacks. A misspelt id is scored as a new one."""
        counts = {name: (rows.coded[name] >= self.reader.catalog.size(name)).sum() for name in ("student", "question")}
        return [f"Rows whose {name} is not in the training log: {count:,}." for name, count in counts.items() if count]

    def _batches(self, student: Array) -> list[Array]:
        students, counts = np.unique(student, return_counts=True)
        batch = np.cumsum(self._known.counts(students) + _SCORED_WEIGHT * counts) // _BATCH_ROWS
        return np.split(students, np.flatnonzero(np.diff(batch)) + 1) if len(students) else []

    def _probabilities(self, log: pl.DataFrame, catalog: Catalog) -> Array:
        rows = (
            log.with_columns(wanted=pl.col(PLACE).is_not_null())
            .drop(PLACE, "answer_id", strict=False)
            .with_row_index("row")
        )
        features = describe_with(self._nodes, self._states, rows, Setting(catalog, self.protocol, self._train_rows))
        wanted = rows.filter("wanted")
        positions, n_options = np.arange(len(wanted)), catalog.size("option")
        p_correct = expit(self._targets["correct"].logits(Examples(features, positions)).astype(np.float64))
        if "option" not in self._targets:
            return np.asarray(p_correct[:, None])
        key = at(self._questions["keys"], wanted["question"].to_numpy(), -1)
        if "key" in wanted:
            key = np.where(key < 0, wanted["key"].fill_null(-1).to_numpy(), key)
        examples = Examples.of("option", features, wanted.with_columns(key=key), positions, n_options)
        return np.column_stack(
            [
                p_correct,
                option_probabilities(examples, self._targets["option"].logits(examples), p_correct, key, n_options),
            ]
        )

    def mastery(self, students: Sequence[object] | None = None, history: Table | None = None) -> Iterator[pl.DataFrame]:
        """Batches of rows: for the `students` named, every subject; otherwise each student's own subjects."""
        recipe, named = self.reader.recipe, pl.Series([str(student) for student in students or ()], dtype=pl.String)
        # The reader codes whole rows, so each name is given a known question and blanks for all else.
        values = {"student": named, "question": self.reader.catalog.ids["question"].new_from_index(0, len(named))}
        probe = pl.DataFrame(
            {recipe.headers[role][0]: values.get(role, named.clear(len(named))) for role in recipe.required}
        )
        (*earlier, asked), catalog = self.reader.read(*([] if history is None else [history]), probe)
        everyone = [self._known.answers["student"], *(part.coded["student"] for part in earlier)]
        codes = (pl.concat(everyone) if students is None else asked.coded["student"]).unique().sort().to_numpy()
        model = Mastery(Items(**self._questions["items"]), self._questions["variances"])
        nothing = asked.coded.clear().with_columns(pl.lit(0).alias(PLACE))
        for batch in np.array_split(codes, len(codes) // _MASTERY_STUDENTS + 1):
            answers = merge(
                [self._known.of(batch), *(_among(part.coded, batch) for part in earlier)], nothing
            ).drop_nulls("correct")
            found = model.of(batch, answers, catalog, every_subject=students is not None)
            subject = found["subject"].set(found["subject"] == ALL, None)
            yield found.select(
                student=catalog.ids["student"].gather(found["student"]),
                subject_id=catalog.ids.get("subject", pl.Series(dtype=pl.String)).gather(subject),
                subject=catalog.subject_names.gather(subject).fill_null("All subjects"),
            ).hstack(found.drop("student", "subject"))


def _among(rows: pl.DataFrame, students: Array) -> pl.DataFrame:
    return rows.filter(pl.col("student").is_in(pl.Series(students).implode()))
