"""The default ranking. Its signals are from test theory and the challenge's winners, and no weight is fitted.

A good diagnostic question is neither too easy nor too hard, separates strong students from weak ones, has distractors
that all draw somebody, and makes students unsure. The four count equally. Each is a posterior whose prior is fitted to
the whole bank, so a thinly answered question lands near the middle with a wide interval.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize_scalar
from scipy.special import entr, gammaln

from pipeline.compiled import Array
from pipeline.quality.evidence import Evidence, binary_entropy
from pipeline.quality.winners import Ranking, ranks

_DRAWS = 400
_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Assessment:
    """`parts` has each signal's posterior mean, and `best` to `worst` is a 90% interval of each question's rank."""

    ranking: Ranking
    parts: dict[str, Array]
    best: Array
    worst: Array


def assess(evidence: Evidence, tier: Array) -> Assessment:
    """Every question of a higher `tier` comes after all those of a lower one."""
    rng = np.random.default_rng(0)
    signals = {
        "balance": _balance,
        "discrimination": _discrimination,
        "distractors": _distractors,
        "confidence": _doubt,
    }
    parts, scores = {}, np.zeros((_DRAWS, evidence.table.height))
    for name, draw in signals.items():
        if (draws := draw(evidence, rng)) is not None:
            parts[name] = draws.mean(axis=0)
            scores += (draws - draws.mean()) / (draws.std() or 1)
    scores = scores / len(parts) - tier * (np.ptp(scores) + 1)
    score = scores.mean(axis=0)
    best, worst = np.quantile(ranks(scores), [0.05, 0.95], axis=0, method="nearest")
    ranking = Ranking(score, [*parts], [name for name in signals if name not in parts])
    return Assessment(ranking, parts, np.minimum(best, ranks(score)), np.maximum(worst, ranks(score)))


def _prior_counts(counts: Array, shares: Array) -> Array:
    """The Dirichlet prior with mean `shares` under which the rows of `counts` are likeliest."""
    present = np.broadcast_to(shares > 0, counts.shape)
    seen, means = counts[present], np.broadcast_to(shares, counts.shape)[present]

    def misfit(log_strength: float) -> float:
        strength = np.exp(log_strength)
        cells = gammaln(seen + strength * means) - gammaln(strength * means)
        return float((gammaln(counts.sum(axis=1) + strength) - gammaln(strength)).sum() - cells.sum())

    return np.asarray(shares * np.exp(minimize_scalar(misfit, bounds=(np.log(2), np.log(100)), method="bounded").x))


def _balance(evidence: Evidence, rng: Generator) -> Array:
    """The entropy of right and wrong, in bits."""
    counts = np.column_stack([evidence.correct, evidence.answers - evidence.correct])
    shares = ((counts + 0.5) / (evidence.answers[:, None] + 1)).mean(axis=0)
    right, wrong = (counts + _prior_counts(counts, shares)).T
    return np.asarray(binary_entropy(rng.beta(right, wrong, (_DRAWS, len(counts)))) / np.log(2))


def _discrimination(evidence: Evidence, rng: Generator) -> Array | None:
    """The correlation of being right with ability, shrunk on Fisher's scale."""
    correlation = evidence.column("correlation")
    if correlation is None:
        return None
    weight = np.where(np.isnan(correlation), 0, np.maximum(evidence.answers - 3, 0))
    if not weight.any():
        return None
    value = np.arctanh(np.clip(np.nan_to_num(correlation), -0.99, 0.99))
    return np.asarray(np.tanh(_shrunk(value, weight, rng)))


def _doubt(evidence: Evidence, rng: Generator) -> Array | None:
    """Minus the mean confidence, in units of how much single answers differ."""
    mean, count = evidence.column("confidence"), evidence.column("confidence_answers")
    if mean is None:
        return None
    weight = np.where(np.isnan(mean), 0, evidence.answers if count is None else count)
    if not weight.any():
        return None
    # Scales of confidence vary, and totals do not give its spread. Ratings differ by about a third of their top.
    return -_shrunk(np.nan_to_num(mean) / (np.nanmax(abs(mean)) / 3 or 1), weight, rng)


def _shrunk(value: Array, weight: Array, rng: Generator) -> Array:
    """Posterior draws of means that were measured with precision `weight`, under a normal prior fitted to them all."""
    centre = np.average(value, weights=weight)
    excess = (weight @ (value - centre) ** 2 - np.count_nonzero(weight)) / weight.sum()
    prior = 1 / max(excess, _LEAST_SPREAD**2)
    mean, spread = (weight * value + prior * centre) / (weight + prior), (weight + prior) ** -0.5
    return rng.normal(mean, spread, (_DRAWS, len(value)))


def _distractors(evidence: Evidence, rng: Generator) -> Array | None:
    """The effective number of distractors: e to the entropy of the wrong answers' options."""
    wrong = evidence.distractors
    sizes = wrong.sum(axis=1, keepdims=True)
    if sizes.max() < 2 or not (counts := evidence.chosen * wrong).any():
        return None
    some = sizes[:, 0] > 0
    posterior = counts.astype(float)
    posterior[some] += _prior_counts(counts[some], wrong[some] / sizes[some])
    draws = (rng.gamma(posterior) for _ in range(_DRAWS))
    return np.exp([entr(draw / np.maximum(draw.sum(axis=1, keepdims=True), 1e-300)).sum(axis=1) for draw in draws])
