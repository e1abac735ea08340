"""Faults that a teacher should look at. The report, the bank and its sessions all take their verdict from here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import bdtr, expit, gammaln, logsumexp, ndtri

from pipeline.compiled import Array
from pipeline.quality.evidence import Evidence

# Another option must explain the answers this many times better, as the key, than the stated one does.
_ODDS_OF_WRONG_KEY = 15
# A distractor is dead if, with 95% confidence, it draws less than this much of an even share of the wrong answers.
_DEAD_SHARE = 0.3
# A question is weak if, with 99% confidence, it goes with ability less than a discrimination of 0.5 would make it.
_WEAK_BELOW, _SURE = 0.5, float(ndtri(0.99))
_REVERSED_BELOW = -0.1
# How much ability, as other answers show it, is taken to vary where a table of totals does not say.
_USUAL_SPREAD = 0.9
PARAMETERS = ("discrimination", "difficulty", "guess", "discrimination_error", "difficulty_error", "guess_error")


class Fault(NamedTuple):
    """`flag` is what the tables show."""

    kind: str
    flag: str
    why: str
    action: str


@dataclass(frozen=True)
class Flags:
    """`likely_key` is the option that behaves like the key where the stated one does not, or else -1."""

    evidence: Evidence
    likely_key: Array
    reversed: Array
    weak: Array
    dead: Array
    thin: Array

    @property
    def withheld(self) -> Array:
        """Questions whose results mislead until they are fixed. No test asks them."""
        return np.asarray((self.likely_key >= 0) | self.reversed)

    def faults(self, at: int) -> Iterator[Fault]:
        """One question's, the gravest first."""
        evidence, row = self.evidence, self.evidence.table.row(at, named=True)
        if self.likely_key[at] >= 0:
            likely, stated = evidence.options[[self.likely_key[at], evidence.key[at]]]
            why = f"Stronger students choose {likely}, and the key says {stated}."
            flag = f"likely wrong key (option {likely} behaves like the key)"
            yield Fault("Likely wrong key", flag, why, "Check the key, and mark again if it is wrong.")
        if self.reversed[at]:
            why = f"Stronger students do worse on it (correlation {row['correlation']:.2f})."
            yield Fault("Reversed", "reversed", why, "Check the marking, and the wording for a trap.")
        if self.weak[at]:
            why = f"It barely tells strong students from weak ones (correlation {row['correlation']:.2f})."
            yield Fault("Weak", "weak", why, "Reword it, or drop it if it tests something else.")
        if dif := row.get("dif"):
            why, action = f"At equal ability it is {dif}.", "Look for wording or context that one group knows better."
            yield Fault("Differs between groups", f"DIF ({dif})", why, action)
        for option in np.flatnonzero(self.dead[at]):
            name, picks = evidence.options[option], evidence.chosen[at, option]
            why = f"Option {name} drew {picks:,} of {row['answers'] - row['correct']:,} wrong answers."
            yield Fault("Dead distractor", f"dead distractor (option {name})", why, "Offer a likelier mistake instead.")
        if self.thin[at]:
            yield Fault("Too few answers", "too few answers", "", "")

    def verdicts(self) -> pl.DataFrame:
        """Each question's counts, parameters and flags, as every table of questions shows them."""
        table = self.evidence.table
        flags = ["; ".join(fault.flag for fault in self.faults(at)) or None for at in range(table.height)]
        return table.select(
            "question",
            "answers",
            (pl.col("correct") / pl.col("answers")).fill_nan(None).alias("p_correct"),
            pl.Series("flags", flags, pl.String),
            *(name for name in PARAMETERS if name in table.columns),
        )


def find_flags(evidence: Evidence, few_answers: int) -> Flags:
    """A wrong key explains a question's other faults, so they are not raised beside it."""
    likely, (slope, error) = _likely_keys(evidence), _apparent_slope(evidence)
    poor = (slope + _SURE * error < _WEAK_BELOW) & (likely < 0)
    dead = _dead_distractors(evidence) & (likely < 0)[:, None]
    anchored = evidence.column("anchored")
    thin = (evidence.answers < few_answers) & (anchored is None or anchored == 0)
    return Flags(evidence, likely, poor & (slope < _REVERSED_BELOW), poor & (slope >= _REVERSED_BELOW), dead, thin)


def _apparent_slope(evidence: Evidence) -> tuple[Array, Array]:
    """The discrimination that the correlation implies, and its standard error.

    The fitted discrimination would not do: its prior, and guessing, can both make a faulty question look sound.
    """
    correlation, unit = evidence.column("correlation"), evidence.column("correlation_a_slope")
    if correlation is None:
        return np.full(len(evidence.key), np.nan), np.zeros(len(evidence.key))
    with np.errstate(divide="ignore", invalid="ignore"):
        share = evidence.correct / evidence.answers
        unit = _USUAL_SPREAD * np.sqrt(share * (1 - share)) if unit is None else unit
        return correlation / unit, 1 / (unit * np.sqrt(evidence.answers))


def _likely_keys(evidence: Evidence) -> Array:
    if not evidence.by_band.size:
        return np.full(len(evidence.key), -1)
    fit = np.where(evidence.chosen > 0, 0, -np.inf)
    stated = np.zeros(len(fit))
    for option in range(len(evidence.options)):
        own = _fit_as_key(evidence, option)
        keyed = evidence.key == option
        stated[keyed] = own[keyed]
        fit[:, option] += np.where(keyed, -np.inf, own)
    odds = fit.max(axis=1) - np.log(np.maximum(evidence.distractors.sum(axis=1), 1)) - stated
    return np.where((evidence.key >= 0) & (odds > np.log(_ODDS_OF_WRONG_KEY)), fit.argmax(axis=1), -1)


def _fit_as_key(evidence: Evidence, option: int) -> Array:
    """The log marginal likelihood, up to a constant, that `option` is each question's key.

    A key's share follows a rising 3PL curve of ability, and the other options split the rest in fixed shares.
    """
    slope, easiness = (grid.ravel() for grid in np.meshgrid(np.linspace(-0.3, 2.7, 16), np.linspace(-4, 4, 25)))
    prior = -(((slope - 1.1) / 0.5) ** 2 + (easiness / 1.3) ** 2) / 2
    chance = 0.1 + 0.9 * expit(easiness + slope * evidence.band_ability[:, None])
    picked = evidence.by_band[:, option]
    rest = evidence.by_band.sum(axis=1) - picked
    curve = logsumexp(picked @ np.log(chance) + rest @ np.log1p(-chance) + prior, axis=1)
    others = np.maximum(evidence.offered.sum(axis=1) - 1, 1)
    return np.asarray(curve - gammaln(picked.sum(axis=1) + 2) - gammaln(rest.sum(axis=1) + 2 * others))


def _dead_distractors(evidence: Evidence) -> Array:
    wrong = evidence.distractors & (evidence.key >= 0)[:, None]
    counts = evidence.chosen * wrong
    share = _DEAD_SHARE / np.maximum(wrong.sum(axis=1, keepdims=True), 1)
    return np.asarray(wrong & (bdtr(counts, counts.sum(axis=1, keepdims=True), share) < 0.05))
