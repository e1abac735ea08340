"""What fitted curves say of the students, the test and the groups, under the user's own ids."""

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.latent.curves import INTERCEPT, SLOPE, Responses, blocks, thresholds
from pipeline.latent.dif import find_dif
from pipeline.latent.marginal import MarginalFit
from pipeline.quality.evidence import BANDS, band_of

FIFTHS = 5
_SCALE = np.linspace(-4, 4, 33)


def describe(fit: MarginalFit, catalog: Catalog, ability: Array, expected: Array) -> dict[str, pl.DataFrame]:
    """`ability` and `expected` are what each answer's student's other answers imply."""
    questions, students = catalog.ids["question"], _students(fit, catalog.ids["student"])
    spread, noise = np.var(students["ability"].to_numpy()), np.mean(students["error"].to_numpy() ** 2)
    summary = {"students": students.height, "reliability": spread / (spread + noise), "alpha": _alpha(fit.responses)}
    return {
        "students": students,
        "summary": pl.DataFrame([summary]).fill_nan(None),
        "scale": _scale(fit, students.height),
        "curves": _curves(fit.responses, questions, ability, expected),
        "levels": _levels(fit, questions),
    }


def _students(fit: MarginalFit, ids: pl.Series) -> pl.DataFrame:
    matrix, (ability, error) = fit.responses.matrix, fit.scores()
    counts = {"answers": np.diff(matrix.indptr), "credit": matrix @ fit.responses.credit}
    table = pl.DataFrame({"student": ids[: len(ability)], **counts, "ability": ability, "error": error})
    return table.filter(pl.col("answers") > 0)


def _alpha(responses: Responses) -> float:
    """Cronbach's, over the students who answered every question. It is NaN unless most did."""
    answers, size = np.diff(responses.matrix.indptr), np.count_nonzero(np.bincount(responses.question))
    if size < 2 or 2 * np.sum(answers == size) < np.count_nonzero(answers):
        return np.nan
    whole = np.flatnonzero(answers[responses.student] == size)
    whole = whole[np.lexsort((responses.question[whole], responses.student[whole]))]
    sheet = responses.credit[responses.cell[whole]].reshape(-1, size)
    total = sheet.sum(axis=1).var()
    return float(size / (size - 1) * (1 - sheet.var(axis=0).sum() / total)) if total else np.nan


def _scale(fit: MarginalFit, students: int) -> pl.DataFrame:
    """The information in the average student's questions, which on a sheet is the whole test's."""
    share, information = np.bincount(fit.responses.question, minlength=len(fit.params)) / students, 0 * _SCALE
    for questions, _, chance, slopes in blocks(fit.params, fit.responses, _SCALE):
        each = (slopes[..., INTERCEPT] ** 2 / chance).sum(axis=1)
        information += (share * fit.params[:, SLOPE] ** 2)[questions] @ each
    return pl.DataFrame({"ability": _SCALE, "information": information, "error": (1 + information) ** -0.5})


def _curves(responses: Responses, ids: pl.Series, ability: Array, expected: Array) -> pl.DataFrame:
    cell = FIFTHS * responses.question.astype(int) + band_of(ability) // (BANDS // FIFTHS)
    cells = np.flatnonzero(answers := np.bincount(cell))
    sums = {"credit": np.bincount(cell, responses.credit[responses.cell]), "expected": np.bincount(cell, expected)}
    places = {"question": ids.gather(cells // FIFTHS), "fifth": cells % FIFTHS + 1, "answers": answers[cells]}
    return pl.DataFrame(places | {name: each[cells] / answers[cells] for name, each in sums.items()})


def _levels(fit: MarginalFit, ids: pl.Series) -> pl.DataFrame:
    """Each level of each graded question. Half of the students at `threshold` reach it."""
    responses, rows = fit.responses, []
    counts = np.bincount(responses.cell, minlength=len(responses.credit))
    for at in np.flatnonzero(responses.levels > 2).tolist():
        found = [None, *thresholds(fit.params[at], responses.right_from[at], responses.levels[at])]
        cells = enumerate(found, responses.first_cell[at])
        rows += [(ids[at], responses.credit[cell], counts[cell], threshold) for cell, threshold in cells]
    schema = {"question": pl.String, "credit": pl.Float64, "answers": pl.Int64, "threshold": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def dif_table(fit: MarginalFit, rows: pl.DataFrame, catalog: Catalog, column: str) -> pl.DataFrame:
    """A student's group is the first that their rows give."""
    given = rows["student", column].drop_nulls().unique("student", keep="first")
    values, codes = np.unique(given[column].to_numpy(), return_inverse=True)
    names = catalog.ids[column].gather(values) if column in catalog.ids else pl.Series(values).cast(pl.String)
    group = np.full(catalog.size("student"), -1)
    group[given["student"].to_numpy()] = codes
    found = find_dif(fit, group)
    named = {"question": catalog.ids["question"].gather(found["question"]), "group": names.gather(found["group"])}
    return found.with_columns(**named).insert_column(1, pl.lit(column).alias("by"))


def dif_in_words(table: pl.DataFrame) -> pl.DataFrame:
    """`question` and `dif`, for the flagged ones."""
    gap, slope = pl.col("gap"), pl.col("slope_gap")
    uniform = (gap / pl.col("gap_error")) ** 2 > pl.col("chi_square") / 2
    level = pl.when(gap > 0).then(pl.lit("easier")).otherwise(pl.lit("harder"))
    steep = pl.when(slope > 0).then(pl.lit("more discriminating")).otherwise(pl.lit("less discriminating"))
    words = pl.format("{} for {} {}", pl.when(uniform).then(level).otherwise(steep), "by", "group")
    return table.filter("flagged").group_by("question").agg(dif=words.str.join(", "))
