"""Differential item functioning: whether a question's curve differs for a group, among students of equal ability.

Each group has its own distribution of ability, so a group that is simply stronger shows none. Every question gets a
score test of the group's intercept and slope against everyone else's.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.latent.curves import GUESS, moments, posterior
from pipeline.latent.marginal import GRID, MarginalFit, Residuals

FALSE_ALARMS = 0.05
FEWEST_ANSWERS = 20
# In log odds. It is 1 on the ETS delta scale, below which a difference is called negligible.
_NEGLIGIBLE = 0.43
_PURIFICATIONS, _ROUNDS = 4, 25
_SCHEMA = dict.fromkeys(["question", "group", "answers"], pl.Int64) | dict.fromkeys(
    ["gap", "gap_error", "slope_gap", "chi_square"], pl.Float64
)


def find_dif(fit: MarginalFit, group: Array) -> pl.DataFrame:
    """A row for each question and group with enough answers. `group` has each student's code, or -1 if unknown.

    `gap` is the group's advantage in log odds. Of two groups, only the second is listed. Flagged questions are left out
    of the measure of ability, and the tests are repeated until the flags settle.
    """
    left_out = np.zeros(len(fit.params), bool)
    present = np.unique(group[group >= 0])
    tested = present[1:] if len(present) == 2 else present
    for _ in range(_PURIFICATIONS):
        weights = _posteriors(fit, group + 1, left_out)
        rows = [row for each in fit.residuals(weights, left_out) for row in _tests(each, fit, group, tested)]
        table = _with_flags(pl.DataFrame(rows, _SCHEMA, orient="row"))
        worst = table.filter("flagged").sort("p_value", "question")["question"].unique(maintain_order=True)
        before, left_out = left_out, np.isin(np.arange(len(left_out)), worst[: len(left_out) // 2])
        if (before == left_out).all():
            break
    return table


def _posteriors(fit: MarginalFit, group: Array, left_out: Array) -> Array:
    """Each student's, under a normal prior that is fitted to their group."""
    matrix = fit.responses.matrix
    logs = matrix @ (fit.log_chances * np.repeat(~left_out, fit.responses.levels)[:, None])
    group, sizes = group[: len(logs)], np.bincount(group[: len(logs)]) + 1
    centre, spread = np.zeros(len(sizes)), np.ones(len(sizes))
    for _ in range(_ROUNDS):
        weights = posterior(logs, GRID, centre[group, None], spread[group, None])
        mean, error = moments(weights, GRID)
        centre = np.bincount(group, mean) / sizes
        spread = np.sqrt((np.bincount(group, (mean - centre[group]) ** 2 + error**2) + 1) / sizes)
    return weights


def _tests(found: Residuals, fit: MarginalFit, group: Array, tested: Array) -> Iterator[tuple[float, ...]]:
    own = group[fit.responses.student[found.rows]]
    roots, gradient = found.roots[own >= 0, :, :GUESS], found.gradient[own >= 0, :GUESS]
    own, information = own[own >= 0], roots.mT @ roots
    codes, sizes = np.unique(own, return_counts=True)
    total, drift = information.sum(axis=0) + 1e-6 * np.eye(GUESS), gradient.sum(axis=0)
    for code in codes[np.isin(codes, tested) & (np.minimum(sizes, len(own) - sizes) >= FEWEST_ANSWERS)]:
        inside = information[own == code].sum(axis=0)
        # What the group's gradient says, once the curve that everyone shares has been refitted.
        shared = inside @ np.linalg.inv(total)
        score = gradient[own == code].sum(axis=0) - shared @ drift
        variance = inside - shared @ inside + 1e-6 * np.eye(GUESS)
        both = np.linalg.solve(variance, score)
        gap, error = score[0] / variance[0, 0], variance[0, 0] ** -0.5
        yield found.question, code, int(np.sum(own == code)), gap, error, both[1], score @ both


def _with_flags(table: pl.DataFrame) -> pl.DataFrame:
    """Holm's correction holds the chance of any false flag in the table to `FALSE_ALARMS`."""
    p_value, rank = pl.col("p_value"), pl.int_range(pl.len())
    significant = (p_value * (pl.len() - rank)).cum_max() < FALSE_ALARMS
    large = pl.col("gap") ** 2 + pl.col("slope_gap") ** 2 > _NEGLIGIBLE**2
    table = table.with_columns(p_value=(-pl.col("chi_square") / 2).exp()).sort(p_value, maintain_order=True)
    return table.with_columns(flagged=significant & large).sort("question", "group")
