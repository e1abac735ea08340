"""Faults that a teacher should look at: a likely wrong key, a dead distractor, too few answers."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, expit, gammaln, logsumexp

from pipeline.compiled import Array
from pipeline.quality.evidence import Evidence

# Another option must explain the answers this many times better, as the key, than the stated one does.
_ODDS_OF_WRONG_KEY = 15
# A distractor is dead if, with 95% confidence, it draws less than this much of an even share of the wrong answers.
_DEAD_SHARE = 0.3


@dataclass(frozen=True)
class Flags:
    """`likely_key` is the option that behaves like the key where the stated one does not, or else -1."""

    likely_key: Array
    dead: Array
    thin: Array

    def describe(self, options: Array) -> list[list[str]]:
        """Each question's flags in words."""
        return [
            [f"likely wrong key (option {options[key]} behaves like the key)" for key in [likely] if key >= 0]
            + [f"dead distractor (option {option})" for option in options[dead]]
            + ["too few answers"] * bool(thin)
            for likely, dead, thin in zip(self.likely_key, self.dead, self.thin, strict=True)
        ]


def find_flags(evidence: Evidence, few_answers: int) -> Flags:
    likely = _likely_keys(evidence)
    return Flags(likely, _dead_distractors(evidence) & (likely < 0)[:, None], evidence.answers < few_answers)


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
