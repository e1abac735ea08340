"""The one analysis of a log's questions, which the item report and the bank share."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit, logit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.data.roles import CREDIT
from pipeline.errors import UserError
from pipeline.latent.curves import GAPS, GUESS, NO_GUESSING, Responses
from pipeline.latent.factors import with_topics
from pipeline.latent.marginal import MarginalFit, fit_curves
from pipeline.latent.subjects import question_weights
from pipeline.latent.topics import topic_directions
from pipeline.quality import tables
from pipeline.quality.evidence import Evidence, from_answers, mean_by
from pipeline.quality.flags import PARAMETERS

# Distractors draw weak students, who therefore do a little worse than blind guessing.
_GUESS_OF_BLIND = 0.8
_GUESS_WITHOUT_OPTIONS = 0.05


@dataclass(frozen=True)
class Analysis:
    """`topics` has each question's loadings. `tables` holds what tables.py makes, and a table of totals gives none."""

    evidence: Evidence
    topics: Array
    tables: dict[str, pl.DataFrame]

    def save(self, folder: Path) -> None:
        self.evidence.save(folder)
        np.save(folder / "topics.npy", self.topics)
        for name, table in self.tables.items():
            table.rechunk().write_parquet(folder / f"table-{name}.parquet")

    @classmethod
    def load(cls, folder: Path) -> Self:
        paths = {path.stem.removeprefix("table-"): path for path in sorted(folder.glob("table-*.parquet"))}
        frames = {name: pl.read_parquet(path, glob=False) for name, path in paths.items()}
        return cls(Evidence.load(folder), np.load(folder / "topics.npy"), frames)


def analyse(
    rows: pl.DataFrame,
    catalog: Catalog,
    *,
    topics: int = 64,
    guess: float | None = None,
    dif: str | None = None,
    anchors: pl.DataFrame | None = None,
) -> Analysis:
    """Analyse first attempts, which are grouped by student.

    Args:
        rows: Rows of a log.
        catalog: The log's.
        topics: The most dimensions beyond general ability.
        guess: One value for every question. The default is to fit each.
        dif: The column of groups to compare.
        anchors: Questions whose `PARAMETERS` are kept, which holds the scale.
    """
    known = _lined_up(anchors, catalog, rows)
    fit, loadings = _calibrate(rows, catalog, topics, guess, known)
    ability, expected, information = _predicted(fit)
    columns = _parameters(fit, information) | _correlations(fit.responses, ability)
    rows = rows.with_columns(ability=(ability - ability.mean()) / max(ability.std(), 0.1))
    evidence = from_answers(rows, catalog, columns)
    made = tables.describe(fit, catalog, rows["ability"].to_numpy(), expected)
    table = evidence.table
    if dif:
        made["dif"] = tables.dif_table(fit, rows, catalog, dif)
        table = table.join(tables.dif_in_words(made["dif"]), "question", "left", maintain_order="left")
    if known is not None:
        held = known["discrimination"].is_not_null()
        table = table.with_columns(*(known[name].zip_with(held, table[name]) for name in PARAMETERS), anchored=held)
    return Analysis(replace(evidence, table=table), loadings, made)


def _lined_up(anchors: pl.DataFrame | None, catalog: Catalog, rows: pl.DataFrame) -> pl.DataFrame | None:
    """A row for each of the log's questions, which is empty unless it is an anchor."""
    if anchors is None:
        return None
    known = catalog.ids["question"].to_frame("question").join(anchors, "question", "left", maintain_order="left")
    if not known["discrimination"].is_not_null().gather(rows["question"]).any():
        raise UserError(
            "No sound question of the `anchor` bank is in this log, so nothing links their scales. "
            "Check that the ids match, and have students answer some old questions along with the new."
        )
    return known


def _calibrate(
    rows: pl.DataFrame, catalog: Catalog, topics: int, guess: float | None, known: pl.DataFrame | None
) -> tuple[MarginalFit, Array]:
    student, question, correct = (rows[name].to_numpy() for name in ("student", "question", "correct"))
    size, options = catalog.size("question"), catalog.size("option")
    credit = rows[CREDIT].fill_null(rows["correct"]).to_numpy() if CREDIT in catalog.signals else None
    attempts = csr_array((np.ones(len(student)), (student, question)), shape=(catalog.size("student"), size))
    directions = topic_directions(attempts, csr_array(question_weights(catalog) > 0, dtype=float), topics)
    held = np.tile([np.nan, np.nan, np.nan if guess is None else guess], (size, 1))
    if known is not None:
        slope, difficulty, floor = known[PARAMETERS[:GAPS]].to_numpy().T
        held = np.where(np.isnan(slope)[:, None], held, np.column_stack([-slope * difficulty, slope, floor]))
    held[:, GUESS] = np.maximum(logit(held[:, GUESS]), NO_GUESSING)
    usual = _GUESS_OF_BLIND / options if options > 1 else _GUESS_WITHOUT_OPTIONS
    responses = Responses.of(student, question, correct, size, credit)
    return with_topics(fit_curves(responses, usual, held, directions), directions)


def _predicted(fit: MarginalFit) -> tuple[Array, Array, Array]:
    """Each answer's ability and expected credit from the student's other answers, and each question's information."""
    ability, expected = np.zeros((2, len(fit.responses.question)))
    information = np.zeros((*fit.params.shape, fit.params.shape[1]))
    for each in fit.residuals(fit.weights):
        ability[each.rows], expected[each.rows], size = each.ability, each.expected, each.roots.shape[2]
        information[each.question, :size, :size] = (flat := each.roots.reshape(-1, size)).T @ flat
    # A student with one answer has no others. Taking the answer back out would leave only rounding error.
    ability[np.bincount(fit.responses.student)[fit.responses.student] == 1] = fit.mean
    return ability, expected, information


def _parameters(fit: MarginalFit, information: Array) -> dict[str, Array]:
    (intercept, slope, guess), covariance = fit.params.T[:GAPS], fit.covariances(information)[:, :GAPS, :GAPS]
    difficulty, guess, zero, one = -intercept / slope, expit(guess).round(9), 0 * slope, 0 * slope + 1
    changes = np.array([[zero, one, zero], [-1 / slope, -difficulty / slope, zero], [zero, zero, guess * (1 - guess)]])
    errors = np.sqrt(np.einsum("piq,qij,pjq->pq", changes, covariance, changes)).round(5)
    return dict(zip(PARAMETERS, (slope, difficulty, guess, *errors), strict=True))


def _correlations(responses: Responses, ability: Array) -> dict[str, Array]:
    """Of credit with ability. For right or wrong that is the point biserial."""
    size, credit = len(responses.levels), responses.credit[responses.cell]
    answers, mean = np.bincount(responses.question, minlength=size), partial(mean_by, responses.question, size=size)
    gaps = [values - mean(values)[responses.question] for values in (credit, ability)]
    of_credit, of_ability = (np.where((square := mean(gap**2)) > 1e-6, square, np.nan) ** 0.5 for gap in gaps)
    # A unit of slope raises credit by its covariance with the share below less the share above: p (1 - p) for 0 or 1.
    counts = np.bincount(responses.cell, minlength=len(responses.credit))
    running = np.cumsum(counts) - counts / 2 - np.repeat(np.cumsum(answers) - answers, responses.levels)
    rise = 2 * mean(gaps[0] * running[responses.cell]) / np.maximum(answers, 1)
    graded = {"mean_credit": mean(credit)} if (responses.levels > 2).any() else {}
    correlation = mean(gaps[0] * gaps[1]) / (of_credit * of_ability)
    return {"correlation": correlation, "correlation_a_slope": rise * of_ability / of_credit, **graded}
