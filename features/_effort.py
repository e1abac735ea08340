"""Whether a student was trying on a set of questions, as a posterior over a few ways of answering.

They may work at one of several levels about their usual one, pick at random, keep to one letter, or know every answer.
The rates here are rough on purpose: the boosters weigh the result.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit, softmax

from pipeline.features import Array

from ._picks import Picks

_LEVEL_ODDS = np.exp(np.array([-1.6, -0.6, 0.4, 1.4], np.float32))
_LEVEL_PRIORS = (0.12, 0.25, 0.3, 0.17)
_ONE_LETTER, _KNOWS_ALL = 0.8, 0.97


@dataclass(frozen=True)
class Effort:
    """`values` hold each answer's log likelihood under each way, relative to picking at random."""

    picks: Picks
    expected: Array
    ability: Array
    values: Array

    @classmethod
    def of(cls, picks: Picks, expected: Array, ability: Array) -> "Effort":
        view, n_options = picks.view, picks.distractors.shape[1]
        option, right = view.ints("option"), (view.correct == 1)[:, None]
        share = np.take_along_axis(picks.distractors, np.maximum(option, 0)[:, None], axis=1)
        working = _working(expected)
        ways = [np.where(right, working, (1 - working) * share), _keeping(option, n_options)]
        return cls(picks, expected, ability, np.log(np.hstack(ways) * n_options + 1e-4) * (option >= 0)[:, None])

    def columns(self, scope: str, sums: Array) -> dict[str, Array]:
        """Columns for the wanted rows, from `values` summed over related answers."""
        wanted, n_options = self.picks.view.wanted, self.picks.distractors.shape[1]
        expected, odds = self.expected[wanted], np.exp(np.clip(self.ability[wanted, None], -5, 5))
        idle, flawless = 1 / (1 + 12 * odds**1.2), odds / (odds + 33)
        priors = [np.tile(_LEVEL_PRIORS, (len(wanted), 1)), flawless, np.tile(idle / 3 / n_options, n_options), idle]
        ways = softmax(np.log(np.hstack(priors)) + np.hstack([sums, np.zeros_like(idle)]), axis=1)
        chances = [_working(expected), _keeping(self.picks.key[wanted], n_options), np.full_like(idle, 1 / n_options)]
        letters, p_correct = ways[:, -1 - n_options : -1], (ways * np.hstack(chances)).sum(axis=1)
        return {
            f"{scope}_effort": logit(np.clip(p_correct, 1e-4, 1 - 1e-4)) - logit(expected),
            f"{scope}_at_random": ways[:, -1],
            f"{scope}_one_letter": letters.sum(axis=1),
            f"{scope}_this_letter": letters,
            f"{scope}_flawless": ways[:, len(_LEVEL_PRIORS)],
        }


def _working(expected: Array) -> Array:
    """The chance of being right at each level, and when knowing every answer."""
    raised = expected[:, None] * _LEVEL_ODDS
    return np.hstack([raised / (raised + 1 - expected[:, None]), np.full_like(raised[:, :1], _KNOWS_ALL)])


def _keeping(option: Array, n_options: int) -> Array:
    """The chance of `option` when keeping to each letter."""
    other = (1 - _ONE_LETTER) / max(n_options - 1, 1)
    return np.where(option[:, None] == np.arange(n_options), np.float32(_ONE_LETTER), np.float32(other))
