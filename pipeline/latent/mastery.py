"""How well a student knows each subject: their chance on a typical question of it, with an interval."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csr_array, diags_array, hstack
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.data.log import Log
from pipeline.latent.design import best_priors
from pipeline.latent.items import Items
from pipeline.latent.online import VARIANCE
from pipeline.latent.runs import run_starts
from pipeline.latent.subjects import lineage, tag_weights
from pipeline.latent.tracker_fit import SEARCH_ROWS, fit_tracker, some_students
from pipeline.latent.tracking import Terms, Tracker, column

_Z90, _READOUT_SPREAD = 1.645, 0.2
# A subject goes stale over about this many steps elsewhere.
_STALE_STEPS = 20
# Which weight of the readout each kind of effect takes. The rest take the first, and the last is an intercept.
_PART = {"subjects": 1, "topic": 1, "repeat": 2}


def memberships(rows: pl.DataFrame, catalog: Catalog) -> csr_array:
    """Row x subject: 1 for the row's subjects and their ancestors, and in one last column for all subjects."""
    lists = tag_weights(catalog)
    return hstack([lists > 0, np.ones((lists.shape[0], 1))], format="csr", dtype=np.float32)[column(rows, "tags")]


def _question_mix(answers: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """Each `question` with its `tags`, and how often it is `asked`. One that nobody has answered counts once."""
    keys = [name for name in ("question", "tags") if name in answers]
    asked = answers.group_by(keys).len("asked")
    listed = pl.DataFrame(
        {"question": np.arange(catalog.size("question"), dtype=np.int32), "tags": catalog.question_tags}
    )
    unasked = listed.join(asked, on="question", how="anti").select(*keys, asked=pl.lit(1, asked["asked"].dtype))
    return pl.concat([asked, unasked], how="vertical_relaxed").sort(keys)


@dataclass(frozen=True)
class Mastery:
    """Reads a tracker's state at each subject's typical question. Subject `catalog.size("subject")` is all together.

    `mix` has each `question` and its `tags`, and how often it is `asked`. `readout` weighs the parts of the state.
    """

    tracker: Tracker
    catalog: Catalog
    mix: pl.DataFrame
    readout: Array = field(default_factory=lambda: np.array([1.0, 1, 1, 0]))

    @classmethod
    def fit(cls, log: Log, items: Items | None = None, constants: Mapping[str, float] | None = None) -> "Mastery":
        """`items` and `constants` are the `ability` family's, where a model has them."""
        plain = cls(fit_tracker(log, items, constants), log.catalog, _question_mix(log.answers, log.catalog))
        return plain._with_readout(some_students(log.answers, SEARCH_ROWS)) if plain.tracker.ordered else plain

    def extended(self, catalog: Catalog, answers: pl.DataFrame) -> "Mastery":
        """For a catalog with further ids. New subjects take their typical question from `answers`."""
        if all(catalog.size(name) == self.catalog.size(name) for name in ("question", "tags", "quiz")):
            return self
        fresh = _question_mix(answers, catalog)
        fresh = fresh.filter(column(fresh, "tags") >= self.catalog.size("tags"))
        return replace(self, catalog=catalog, mix=pl.concat([self.mix, fresh], how="vertical_relaxed"))

    @cached_property
    def shares(self) -> csr_array:
        """Subject x row of `mix`: each question's share of the subject."""
        counts = memberships(self.mix, self.catalog).T @ diags_array(self.mix["asked"].to_numpy().astype(float))
        return csr_array(diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts)

    @cached_property
    def typical(self) -> Terms:
        """For each subject, the mean of its questions' terms."""
        each, shares = self._each, self.shares
        return Terms(shares @ each.offset, shares.power(2) @ each.spread, shares @ each.weights, each.slots)

    def narrowest(self, rows: pl.DataFrame) -> Array:
        """Of each row's subjects, the one with the fewest questions."""
        row, subject = memberships(rows, self.catalog).tocoo().coords
        depth = np.append(np.diff(lineage(self.catalog).indptr), 0)
        order = np.lexsort((-depth[subject], np.diff(self.shares.indptr)[subject], row))
        return np.asarray(subject[order[run_starts(row)[:-1]]])

    def at(self, answers: pl.DataFrame, moments: pl.DataFrame) -> pl.DataFrame:
        """`moments` with `mastery`, and its 90% interval from `low` to `high`.

        Each moment has a `student` and a `subject`. It sees that student's `answers` before its `step`, and they
        have faded until its `time`, if it has one.
        """
        parts, variance, lag = self._state(answers, moments)
        subject, logit = moments["subject"].to_numpy(), parts @ self.readout
        scatter, inflation = self._scatter[subject], self.tracker.inflation
        # The errors of a subject's effect and of the overall level cancel only while it is being practised.
        reach = _Z90 * np.sqrt(variance * (inflation + max(1 - inflation, 0) * self._staleness(answers, moments)))
        mastery = _chance(logit, scatter + variance)
        low, high = _chance(logit + lag - reach, scatter), _chance(logit + lag + reach, scatter)
        return moments.with_columns(mastery=mastery, low=np.minimum(low, mastery), high=np.maximum(high, mastery))

    @cached_property
    def _each(self) -> Terms:
        return self.tracker.terms(self.mix, self.catalog)

    @cached_property
    def _prior(self) -> Array:
        return np.asarray(self.tracker.priors[self._each.slots, VARIANCE])

    @cached_property
    def _unknown(self) -> Array:
        """The variance of each subject's typical logit, for a student of whom nothing is known."""
        return np.asarray(self.typical.spread + self.typical.weights.power(2) @ self._prior)

    @cached_property
    def _scatter(self) -> Array:
        """The variance of a student's logit among each subject's questions."""
        each = self._each
        squares = self.shares @ (each.offset**2 + each.spread + each.weights.power(2) @ self._prior)
        return np.asarray(np.maximum(squares - self.typical.offset**2 - self._unknown, 0))

    @cached_property
    def _by_effect(self) -> csr_array:
        return csr_array(self.typical.weights.T, dtype=np.float32)

    def _with_readout(self, answers: pl.DataFrame) -> "Mastery":
        """Fit the readout that best forecasts each answer from mastery of its subject just before it.

        It matters where the next question is no typical one: in a drill, it is usually one that the student has met.
        """
        subject = self.narrowest(answers)
        parts, variance, _ = self._state(answers, answers.with_columns(subject=subject))
        parts /= np.sqrt(1 + np.pi / 8 * (self._scatter[subject] + variance))[:, None]

        def readout(steps: Array) -> Array:
            return np.append(np.exp(steps[:-1] * _READOUT_SPREAD), steps[-1] * _READOUT_SPREAD)

        found = best_priors(lambda steps: parts @ readout(steps), column(answers, "correct"), np.zeros(4), steps=10)
        return replace(self, readout=readout(found))

    def _staleness(self, answers: pl.DataFrame, moments: pl.DataFrame) -> Array:
        """From 0, for a moment just after an answer in its subject, to 1 for a subject that has not been met."""
        row, subject = memberships(answers, self.catalog).tocoo().coords
        width, span = self.shares.shape[0], int(column(moments, "step").max(initial=0)) + len(answers) + 1

        def place(student: Array, subject: Array, step: Array) -> Array:
            return np.asarray((student.astype(np.int64) * width + subject) * span + step)

        met = np.sort(np.append(place(column(answers, "student")[row], subject, column(answers, "step")[row]), -1))
        asked = place(*(column(moments, name) for name in ("student", "subject", "step")))
        last = met[np.searchsorted(met, asked) - 1]
        return np.where(last // span == asked // span, 1 - np.exp((last + 1 - asked) / _STALE_STEPS), 1)

    def _state(self, answers: pl.DataFrame, moments: pl.DataFrame) -> tuple[Array, Array, Array]:
        """The parts of each moment's logit, the variance of their sum, and how far that lags behind the student."""
        terms, subject = self.tracker.terms(answers, self.catalog), moments["subject"].to_numpy()
        typical, probes = self.typical, self._probes(answers, terms, moments)
        asked = Terms(typical.offset[subject], typical.spread[subject], probes, typical.slots)
        shifts, lag = self.tracker.peek(answers, terms, moments, asked)
        parts = shifts.mean @ np.eye(4)[[_PART.get(name, 0) for name in self.tracker.dynamics]]
        parts[:, 0] += asked.offset
        parts[:, -1] = 1
        untouched = self._unknown[subject] - probes.power(2) @ self._prior
        return parts, shifts.variance.sum(axis=1) + np.maximum(untouched, 0), lag

    def _probes(self, answers: pl.DataFrame, terms: Terms, moments: pl.DataFrame) -> csr_array:
        """Each moment's typical weights, on just the effects that its student's answers touch.

        The rest are at their prior, and a large subject has far more of them than any student has met.
        """
        students, owner = np.unique(np.concatenate([moments["student"], answers["student"]]), return_inverse=True)
        (asker, answerer), count = np.split(owner, [len(moments)]), len(answers)
        whose = csr_array((np.ones(count, bool), (answerer, np.arange(count))), (len(students), count))
        student, effect = (whose @ terms.weights.astype(bool)).tocoo().coords
        found, width = self._by_effect[effect].tocoo(), self._by_effect.shape[1]
        touch, subject = found.coords
        cells = (student[touch].astype(np.int64) * width + subject, effect[touch])
        table = csr_array((found.data, cells), (len(students) * width, len(terms.slots)))
        return table[asker * width + moments["subject"].to_numpy()]


def _chance(logit: Array, variance: Array) -> Array:
    return np.asarray(expit(logit / np.sqrt(1 + np.pi / 8 * variance)))
