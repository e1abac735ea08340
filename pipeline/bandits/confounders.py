"""Which of a log's other columns may have decided who got each action, where no probabilities were logged."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl
from scipy.special import chdtrc

from pipeline.bandits.columns import MAX_CATEGORIES, fit_features, numbers
from pipeline.data.roles import USUAL_NAMES
from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.headers import find_column

_MOST_VALUES = 20
_GROUPS = (*USUAL_NAMES["group"], "school", "school_id", "teacher", "teacher_id", "site", "site_id")
# Comparing within one needless grouping costs little, so slight evidence is enough. Crossing two costs more.
_SUSPECT_BELOW, _CROSSED_BELOW = 0.2, 0.01


def sort_columns(cells: Cells, names: Sequence[str], action: str) -> tuple[list[str], list[str]]:
    """Those to check for balance, and those to compare within: groups too many to check, that go with the action.

    Where there is no room to check them all, the ones that go most with the action are kept.
    """
    actions, chance, sizes, groups = cells.ids(action).fill_null("none"), {}, {}, []
    for name in names:
        labels = cells.ids(name, optional=True)
        with suppress(UserError):
            sizes[name] = len(fit_features(cells, [name]))
        if labels.n_unique() > MAX_CATEGORIES and (name not in sizes or find_column([name], _GROUPS)):
            groups.append(name)
        elif labels.n_unique() > MAX_CATEGORIES:
            labels = 4 * numbers(cells, name).rank("min") // len(labels)
        chance[name] = _chance_of_association(labels, actions)
    groups.sort(key=chance.__getitem__)
    within = [name for at, name in enumerate(groups) if chance[name] < (_CROSSED_BELOW if at else _SUSPECT_BELOW)]
    checked, room = set(), _MOST_VALUES
    for name in sorted(sizes, key=chance.__getitem__):
        if 0 < sizes[name] <= room and name not in groups:
            checked.add(name)
            room -= sizes[name]
    return [name for name in names if name in checked], within


def _chance_of_association(labels: pl.Series, actions: pl.Series) -> float:
    """The p-value of Pearson's chi-square. It is 1 if the labels are nearly all different, as names and notes are."""
    row, column = (each.rank("dense").fill_null(0).to_numpy() for each in (labels, actions))
    counts = np.zeros((row.max() + 1, column.max() + 1))
    np.add.at(counts, (row, column), 1)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2 or 2 * len(counts) > len(labels):
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    return float(chdtrc(np.prod(np.subtract(counts.shape, 1)), ((counts - expected) ** 2 / expected).sum()))
