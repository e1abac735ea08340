"""How well a student knows each subject: their chance on its average question, with an interval."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csr_array, diags_array, vstack
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.data.catalog import Catalog
from pipeline.latent.design import Design, Slot, best_priors
from pipeline.latent.effects import Shifts, fit_effects
from pipeline.latent.items import Items, ItemSettings, fit_items
from pipeline.latent.subjects import question_weights

ALL = -1
_Z90, _CALIBRATION_ROWS = 1.645, 20_000


@dataclass(frozen=True)
class Mastery:
    """A Rasch model, plus a student's effect for each subject. `variances` are of ability and of an effect."""

    items: Items
    variances: Array

    @classmethod
    def fit(cls, student: Array, question: Array, correct: Array, catalog: Catalog) -> "Mastery":
        weights = question_weights(catalog)
        items = fit_items(student, question, correct, weights.shape[0], ItemSettings(sweeps=4), weights)
        student, question, correct = (values[:_CALIBRATION_ROWS] for values in (student, question, correct))
        scored, offset = np.random.default_rng(0).random(len(student)) < 0.25, items.easiness[question]
        design, shown = _design(question, weights), np.where(scored, -1, correct)

        def logits(logs: Array) -> Array:
            return np.asarray(offset + fit_effects(student, shown, offset, design, np.exp(logs)).mean.sum(axis=1))[
                scored
            ]

        return cls(items, np.exp(best_priors(logits, correct[scored], np.log([1.0, 0.3]), steps=3)))

    def of(self, students: Array, answers: pl.DataFrame, catalog: Catalog, every_subject: bool) -> pl.DataFrame:
        """A row for each of `students` and each subject, or each that they have met. Subject -1 is all questions."""
        weights = question_weights(catalog)
        easiness = self.items.with_new(weights[len(self.items.mean) :]).easiness
        members = vstack([weights.T > 0, np.ones((1, weights.shape[0]))], format="csr").astype(float)
        sizes = np.diff(members.indptr)
        average = diags_array(1 / np.maximum(sizes, 1)) @ members
        student, question = answers["student"].to_numpy(), answers["question"].to_numpy()
        done = csr_array(
            (np.ones(len(student)), (np.searchsorted(students, student), question)),
            shape=(len(students), weights.shape[0]),
        )
        counts = (done @ members.T).toarray()
        place, subject = np.nonzero(
            (counts > 0) | (every_subject & (sizes > 0)) | (np.arange(len(sizes)) == len(sizes) - 1)
        )
        # Each (student, subject) is one more row to predict, on a made-up question that is the subject's average.
        asked = np.concatenate([question, weights.shape[0] + subject])
        offset = np.concatenate([easiness, average @ easiness])[asked]
        owner, labels = (
            np.concatenate([student, students[place]]),
            np.concatenate([answers["correct"].to_numpy(), np.full(len(place), -1)]),
        )
        order = np.argsort(owner, kind="stable")
        design = _design(asked[order], vstack([weights, average @ weights], format="csr"))
        logit, error = _probes(
            fit_effects(owner[order], labels[order], offset[order], design, self.variances),
            offset[order],
            labels[order] < 0,
        )
        chances = {"mastery": expit(logit), "low": expit(logit - _Z90 * error), "high": expit(logit + _Z90 * error)}
        subjects = np.where(subject == len(sizes) - 1, ALL, subject)
        return pl.DataFrame(
            {"student": students[place], "subject": subjects, "answers": counts[place, subject].astype(int), **chances}
        )


def _design(question: Array, weights: csr_array) -> Design:
    return Design.of([Slot.shared(question, np.ones(weights.shape[0])), Slot(question, weights)])


def _probes(shifts: Shifts, offset: Array, probes: Array) -> tuple[Array, Array]:
    return (offset + shifts.mean.sum(axis=1))[probes], np.sqrt(shifts.variance.sum(axis=1))[probes]
