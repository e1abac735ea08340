"""The students who hold each misconception."""

import numpy as np
import polars as pl
from scipy.special import expit, log_expit, logit

from pipeline.compiled import Array

_ROUNDS = 40
_LIKELY, _FEWEST_PICKS = 0.7, 2
_SCHEMA = dict.fromkeys(["cluster", "student", "wrong_answers", "picks"], pl.Int64) | {"chance": pl.Float64}


def find_holders(members: pl.DataFrame, wrong: pl.DataFrame, chances: Array) -> pl.DataFrame:
    """A row for each likely holder: `wrong_answers` to the cluster's questions, `picks` of its options, and `chance`.

    `chances` gives each of the `wrong` answers' usual chances of each option.
    """
    wrong = wrong.select(pl.col("student", "question", "option").cast(pl.Int64)).with_row_index("row")
    met = wrong.join(members["cluster", "question", "option"], "question", suffix="_held").sort("cluster", "row")
    tables = [pl.DataFrame(schema=_SCHEMA)]
    for (cluster,), part in met.group_by("cluster", maintain_order=True):
        students, owner = np.unique(part["student"], return_inverse=True)
        picked = (part["option"] == part["option_held"]).to_numpy()
        usual = logit(np.clip(chances[part["row"].to_numpy(), part["option_held"].to_numpy()], 1e-3, 1 - 1e-3))
        counts = {"wrong_answers": np.bincount(owner), "picks": np.bincount(owner, picked).astype(int)}
        table = pl.DataFrame(
            {"cluster": cluster, "student": students, **counts, "chance": _holds(owner, picked, usual)}
        )
        tables.append(table)
    likely = pl.concat(tables, how="vertical_relaxed").filter(
        pl.col("chance") >= _LIKELY, pl.col("picks") >= _FEWEST_PICKS
    )
    return likely.sort("cluster", -pl.col("chance"), "student")


def _holds(owner: Array, picked: Array, usual: Array) -> Array:
    """EM for two kinds of student, whose log odds of a pick are the `usual` ones plus a shift for each kind."""
    shifts, share = np.array([[-0.5], [1.0]]), 0.3
    for _ in range(_ROUNDS):
        evidence = np.diff(log_expit((2.0 * picked - 1) * (usual + shifts)), axis=0)[0]
        holds = expit(logit(share) + np.bincount(owner, evidence))
        share = (holds.sum() + 0.6) / (len(holds) + 2)
        weights, chance = np.array([1 - holds, holds])[:, owner], expit(usual + shifts)
        gradient = np.vecdot(weights, picked - chance) - shifts[:, 0] / 4
        shifts += np.clip(gradient / (np.vecdot(weights, chance * (1 - chance)) + 1 / 4), -1, 1)[:, None]
    return np.asarray(holds)
