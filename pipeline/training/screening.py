"""Screening keys: which combinations of columns explain what a model gets wrong?

A key's evidence is the log Bayes factor, in nats, for each of its values shifting the logit by a normal amount. It is
also about the log loss that learning those shifts row by row would save. Chance exceeds `log(n) + m` for any of `n`
useless keys with a probability under `exp(-m)`.
"""

import math
from bisect import insort
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, islice
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from pipeline.compiled import Array, in_threads
from pipeline.featurize import running
from pipeline.featurize.index import Index

Key: TypeAlias = tuple[str, ...]

# The shifts' prior precisions, which `residual_encoding` calls smoothing.
_SMOOTHINGS = (1.0, 3.0, 10.0, 30.0, 100.0)
# In nats: beyond chance on the train rows, and then on the tune rows.
_MARGIN, _CONFIRMED = 5.0, 2.0
_LEAST_GAIN = 1e-4
_MOST_ROUNDS = 30


@dataclass(frozen=True, order=True)
class Screened:
    """`gain` is the key's evidence for each row, at its best `smoothing`."""

    gain: float
    key: Key
    smoothing: float


@dataclass(frozen=True)
class Residuals:
    """A model's `logits` for the results `y`. `columns` are Int32 codes that line up with them."""

    columns: Mapping[str, Array]
    y: Array
    logits: Array

    def __getitem__(self, rows: Array) -> "Residuals":
        return Residuals({name: codes[rows] for name, codes in self.columns.items()}, self.y[rows], self.logits[rows])

    def screen(self, key: Key) -> Screened:
        nats = self.evidence(key, _SMOOTHINGS)
        return Screened(max(nats) / len(self.y), key, _SMOOTHINGS[int(np.argmax(nats))])

    def evidence(self, key: Key, smoothings: Sequence[float]) -> list[float]:
        residual, weight = self._sums(key)[1]
        return [float((residual**2 / (weight + each) - np.log1p(weight / each)).sum()) / 2 for each in smoothings]

    def without(self, found: Screened) -> "Residuals":
        """What is left once a key's shifts are in the model."""
        codes, (residual, weight) = self._sums(found.key)
        return Residuals(self.columns, self.y, self.logits + (residual / (weight + found.smoothing))[codes])

    @cached_property
    def _values(self) -> Array:
        p = expit(self.logits)
        return np.column_stack([self.y - p, p * (1 - p)]).astype(np.float32)

    def _sums(self, key: Key) -> tuple[Array, Array]:
        index, codes = Index.build([self.columns[name] for name in key])
        sums = np.zeros((len(index), 2))
        running.tally(codes, self._values, sums)
        return codes, np.ascontiguousarray(sums.T, np.float32)


def screen_keys(train: Residuals, first: Collection[str], allowed: Callable[[Key], bool], most: int) -> list[Screened]:
    """At most `most` keys of up to three columns. Those of the columns in `first` come before the rest.

    Triples of other columns extend the best pairs.
    """

    def screened(keys: Iterable[Key], count: int) -> list[Screened]:
        return in_threads(train.screen, islice(filter(allowed, dict.fromkeys(keys)), count))

    names, own = sorted(train.columns), sorted(train.columns.keys() & first)
    small = screened((key for pool in (own, names) for n in (1, 2) for key in combinations(pool, n)), 2 * most // 3)
    pairs, room = [each.key for each in sorted(small, reverse=True) if len(each.key) == 2], most - len(small)
    extended = (tuple(sorted({*pair, name})) for pair in pairs for name in names if name not in pair)
    return small + screened(chain(islice(combinations(own, 3), 3 * room // 4), extended), room)


def real_keys(residuals: Residuals, tune: Array, screened: Sequence[Screened]) -> Iterator[Screened]:
    """The keys that add more than the luckiest of `screened` could, and that the `tune` rows bear out, best first.

    Each is judged with the earlier ones in the model, so that of many keys that hold one thing, one is taken.
    """
    train = residuals[~tune]
    bar = max((math.log(max(len(screened), 1) * len(_SMOOTHINGS)) + _MARGIN) / len(train.y), _LEAST_GAIN)
    waiting = sorted(each for each in screened if each.gain > bar)
    for _ in range(_MOST_ROUNDS):
        if not (best := _best_now(train, waiting, bar)):
            return
        (overall,), (on_train,) = (part.evidence(best.key, [best.smoothing]) for part in (residuals, train))
        if overall - on_train > _CONFIRMED:
            yield best
        residuals = residuals.without(best)
        train = residuals[~tune]


def _best_now(train: Residuals, waiting: list[Screened], bar: float) -> Screened | None:
    """Gains seldom rise as the model grows, so a key that still leads when screened again is taken as the best."""
    while waiting:
        again = train.screen(waiting.pop().key)
        if again.gain > bar:
            if not waiting or again >= waiting[-1]:
                return again
            insort(waiting, again)
    return None
