"""The three rankings that won the challenge's Task 3. Each is made from those of its signals that the data has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import entr
from scipy.stats import rankdata

from pipeline.compiled import Array
from pipeline.quality.evidence import Evidence, binary_entropy

_FEWEST_CONFIDENCES = 20
_TAL_WEIGHTS = {
    "option entropy": 1.0,
    "result entropy": 1.0,
    "entropy within classes": 0.7,
    "entropy within quizzes": 0.1,
    "confidence": -1.0,
}


@dataclass(frozen=True)
class Ranking:
    """A higher `score` is better. It is None if the data has none of the signals."""

    score: Array | None
    used: list[str]
    missing: list[str]


def ranks(score: Array) -> Array:
    """1 for the highest score. Ties go to the earlier question, and rounding error does not break them."""
    return np.asarray(rankdata(-np.round(score, 10), method="ordinal", axis=-1), int)


def aidemy(evidence: Evidence) -> Ranking:
    """The mean of the ranks on each signal."""
    signals = _entropies(evidence) | {"surprise": evidence.column("surprise"), "text": evidence.column("text")}
    return _combine(signals, lambda name, values: -rankdata(-np.round(values, 10)))


def tal(evidence: Evidence) -> Ranking:
    """A weighted sum of standardised signals."""
    confidence, count = evidence.column("confidence"), evidence.column("confidence_answers")
    if confidence is not None and count is not None:
        confidence = np.where(count < _FEWEST_CONFIDENCES, np.nan, confidence)
    signals = _entropies(evidence) | {
        "entropy within classes": evidence.column("group_entropy"),
        "entropy within quizzes": evidence.column("quiz_entropy"),
        "confidence": confidence,
    }
    return _combine(signals, lambda name, values: _TAL_WEIGHTS[name] * (values - values.mean()) / (values.std() or 1))


def sydney(evidence: Evidence) -> Ranking:
    """Lowest mean confidence first."""
    return _combine({"confidence": evidence.column("confidence")}, lambda name, values: -values)


def _entropies(evidence: Evidence) -> dict[str, Array | None]:
    chosen, answers = evidence.chosen, evidence.answers
    totals = chosen.sum(axis=1, keepdims=True)
    return {
        "option entropy": entr(chosen / np.where(totals, totals, np.nan)).sum(axis=1) if chosen.size else None,
        "result entropy": binary_entropy(evidence.correct / np.where(answers, answers, np.nan)),
    }


def _combine(signals: Mapping[str, Array | None], term: Callable[[str, Array], Array]) -> Ranking:
    """Sum a term for each signal. A question that lacks a value takes the mean of the others."""
    present = {name: values for name, values in signals.items() if values is not None and not np.isnan(values).all()}
    terms = [term(name, np.nan_to_num(values, nan=float(np.nanmean(values)))) for name, values in present.items()]
    return Ranking(np.sum(terms, axis=0) if terms else None, [*present], [n for n in signals if n not in present])
