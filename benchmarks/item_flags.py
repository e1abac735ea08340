"""How often the item report's flags are right, on simulated tests: `python -m benchmarks.item_flags`."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from cyclopts import run
from numpy.random import Generator
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.quality.analysis import Analysis, analyse
from pipeline.quality.flags import find_flags


@dataclass(frozen=True)
class Form:
    """A test's true a, b and c."""

    a: Array
    b: Array
    c: float = 0.0

    @classmethod
    def drawn(cls, rng: Generator, questions: int = 20, c: float = 0.0) -> "Form":
        return cls(rng.uniform(0.8, 2.0, questions), rng.normal(0, 0.8, questions), c)

    def sheet(self, rng: Generator, ability: Array, advantage: Array | float = 0.0) -> Array:
        chance = self.c + (1 - self.c) * expit(self.a * (ability[:, None] - self.b) + advantage)
        return np.asarray(rng.random(chance.shape) < chance, np.int8)


def analysed(sheet: Array, group: Array | None = None, guess: float | None = None) -> Analysis:
    """The analysis of a student x question table of 1, 0, or -1 for a blank."""
    student, question = np.nonzero(sheet >= 0)
    rows = pl.DataFrame({"student": student, "question": question, "correct": sheet[student, question]})
    ids = {
        name: pl.Series(name, range(size)).cast(pl.String)
        for name, size in zip(rows.columns, sheet.shape, strict=False)
    }
    none = np.zeros(0, np.int32)
    catalog = Catalog(
        ids, np.zeros(1, int), none, np.full(sheet.shape[1], -1), none, pl.Series([], dtype=pl.String), False
    )
    if group is None:
        return analyse(rows, catalog, guess=guess)
    return analyse(rows.with_columns(gender=group[student]), catalog, guess=guess, dif="gender")


def reversals(tests: int, students: int = 100, c: float = 0.0) -> tuple[float, float, float]:
    """With 2 of 20 marked backwards: the share flagged reversed, and of the others flagged reversed, and either way."""
    rng, found = np.random.default_rng(0), []
    for _ in range(tests):
        sheet = Form.drawn(rng, c=c).sheet(rng, rng.normal(size=students))
        sheet[:, :2] = 1 - sheet[:, :2]
        flags = find_flags(analysed(sheet).evidence, 30)
        found.append([flags.reversed[:2].mean(), flags.reversed[2:].mean(), (flags.reversed | flags.weak)[2:].mean()])
    caught, false, either = np.mean(found, axis=0)
    return caught, false, either


def differences(
    tests: int, students: int, impact: float, gap: float = 0.0, c: float = 0.0
) -> tuple[float, float, float]:
    """A third of the students are `impact` weaker, and find two of 20 questions `gap` harder in log odds.

    Returns the share of tests with any false flag, of sound questions with p < .05, and of those two flagged.
    """
    rng, found, first = np.random.default_rng(1), [], 2 * bool(gap)
    for _ in range(tests):
        group = (np.arange(students) % 3 == 0).astype(int)
        advantage = -gap * np.outer(group, np.arange(20) < 2)
        sheet = Form.drawn(rng, c=c).sheet(rng, rng.normal(size=students) + impact * (1 / 3 - group), advantage)
        flagged, p_value = analysed(sheet, group).tables["dif"]["flagged", "p_value"].to_numpy().T
        found.append([flagged[first:].any(), np.mean(p_value[first:] < 0.05), flagged[:2].mean()])
    any_false, each_false, caught = np.mean(found, axis=0)
    return any_false, each_false, caught


def main(*, tests: int = 200) -> None:
    """Simulate `tests` tests of 20 questions for each line."""
    for c in (0.0, 0.2):
        line = "Reversed, 100 students, guess {}: {:.1%} flagged. Of sound ones {:.2%}, and {:.2%} with the weak."
        print(line.format(c, *reversals(tests, c=c)))
    for setting in ((150, 0, 0, 0), (600, 0, 0, 0), (600, 1, 0, 0.2), (600, 1, 1, 0), (3000, 1, 0, 0.2)):
        line = "DIF, {} students, impact {}, gap {}, guess {}: a false flag in {:.1%} of tests; p < .05 for {:.1%}"
        *false, caught = differences(tests, *setting)
        print(line.format(*setting, *false) + f"; {caught:.1%} of planted ones flagged" * bool(setting[2]))


if __name__ == "__main__":
    run(main)
