"""Replay: run a policy down a shuffled log, keeping only the students for whom it picks the logged action."""

from dataclasses import dataclass

import numpy as np

from pipeline.bandits.estimates import CURVE_POINTS, Curve, Outcome
from pipeline.bandits.policies import Recipe
from pipeline.bandits.policy import AnyPolicy
from pipeline.bandits.trial import Trial
from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.intervals import Wald, resampled_counts

_ORDER_CELLS = 2**22


@dataclass(frozen=True)
class Replay(Outcome):
    """`matched` is the mean number of students kept in a shuffle, which is the size of the class it stands for."""

    matched: float
    shuffles: int
    curve: Curve

    def as_json(self) -> dict[str, object]:
        return {**super().as_json(), "matched": self.matched, "shuffles": self.shuffles, "curve": self.curve.as_json()}


def why_not_replayable(trial: Trial) -> str | None:
    if reason := trial.why_not_uniform():
        return f"needs a log whose actions were uniformly random, but {reason}"
    if trial.answered.why_not_uniform():
        return "needs outcomes to be missing as often under each action"
    return "needs one row for each student" if trial.answered.students < len(trial.answered) else None


def require_replayable(trial: Trial) -> None:
    if reason := why_not_replayable(trial):
        raise UserError(f"Replay {reason}.")


def replay(trial: Trial, recipe: Recipe, shuffles: int | None = None, resamples: int = 100, seed: int = 0) -> Replay:
    """Estimate the credit that a policy earns while it learns. The log must be uniformly random.

    Shuffles add no evidence, so the intervals come from replaying `resamples` resamples of the students. The default
    is 2,000 shuffles up to 100 students, and falls to 200 at 1,000.
    """
    require_replayable(trial)
    trial = trial.answered
    shuffles = shuffles or int(np.clip(200_000 // len(trial), 200, 2000))
    if shuffles < 1 or resamples < 2:
        raise UserError("Replay needs at least 1 shuffle and 2 resamples.")
    rng = np.random.default_rng(seed)
    copies = np.array([resampled_counts(len(trial), rng) for _ in range(resamples)])
    totals = shuffled_totals(trial, recipe, np.ones((1, len(trial)), int), shuffles, rng)[0]
    redrawn = shuffled_totals(trial, recipe, copies, max(shuffles // 100, 8), rng)
    whole, whole_redrawn = totals.sum(axis=-1), redrawn.sum(axis=-1)
    matched = float(whole[:, 1].mean())
    # Averaging over shuffles scores most students some of the time, so the estimate rests on more than `matched`.
    students = (matched + len(trial)) / 2
    random = copies @ trial.reward / len(trial)
    credit = _estimate(whole, whole_redrawn, students)
    gain = _estimate(whole, whole_redrawn, students, trial.reward.mean(), random)
    points = np.flatnonzero(totals[:, 1, :-1].any(axis=0))
    trained = [float(np.mean(np.flatnonzero(_curve_bins(trial) == point))) for point in points]
    curve = Curve(trained, [_point(totals[..., point], redrawn[..., point], credit).within(0, 1) for point in points])
    return Replay(credit.within(0, 1), gain.within(-1, 1), matched, shuffles, curve)


def shuffled_totals(trial: Trial, recipe: Recipe, copies: Array, shuffles: int, rng: np.random.Generator) -> Array:
    """Replay `shuffles` orders of each row of `copies`, which says how many copies of each student there are.

    Returns (rows, shuffles, 2, points + 1): the credit and the count of matched students at each point of the curve,
    and last of those beyond it.
    """
    totals = np.zeros((len(copies) * shuffles, 2, CURVE_POINTS + 1))
    for batch, policy in recipe.batches(trial.problem, len(totals), rng, most=_ORDER_CELLS // len(trial)):
        orders = rng.permuted(np.tile(np.arange(len(trial)), (policy.runs, 1)), axis=1)
        totals[batch] = play(trial, policy, orders, copies[np.arange(batch.start, batch.stop) // shuffles])
    return totals.reshape(len(copies), shuffles, 2, -1)


def play(trial: Trial, policy: AnyPolicy, orders: Array, copies: Array) -> Array:
    """Take each copy of `policy` down its own row of `orders`.

    A student's copies arrive together, and all are scored before any is trained on.
    """
    contexts, answers, reward = policy.prepare(trial.contexts), trial.answers, trial.reward
    bins, everyone = _curve_bins(trial), np.arange(policy.runs)
    totals, trained = np.zeros((policy.runs, 2, CURVE_POINTS + 1)), np.zeros(policy.runs, int)
    for turn, students in enumerate(orders.T):
        counts = copies[everyone, students]
        if not len(runs := np.flatnonzero(counts)):
            continue
        # The policy plans for the students that it will meet: one in `actions` of those who are left.
        picked = policy.pick(runs, contexts[students[runs]], (len(trial) - turn - 1) / len(trial.actions))
        runs = runs[picked == trial.action[students[runs]]]
        points = bins.take(trained[runs], mode="clip")
        totals[runs, 0, points] += counts[runs] * reward[students[runs]]
        totals[runs, 1, points] += counts[runs]
        trained[runs] += counts[runs]
        for copy in range(counts[runs].max(initial=0)):
            runs = runs[counts[runs] > copy]
            policy.learn(runs, contexts[students[runs]], trial.action[students[runs]], answers[students[runs]])
    return totals


def _curve_bins(trial: Trial) -> Array:
    """The curve's point for each number of students trained on. It ends where a typical shuffle does."""
    reach = len(trial) // len(trial.actions)
    trained = np.arange(len(trial) + 1)
    return np.where(trained < reach, trained * min(CURVE_POINTS, reach) // reach, CURVE_POINTS)


def _estimate(
    totals: Array, redrawn: Array, students: float, baseline: float = 0.0, redrawn_baseline: Array | float = 0.0
) -> Wald:
    """Credit per matched student, less a baseline. `totals` is (shuffles, 2); `redrawn` has those of each resample.

    The noise of a resample's few shuffles stays in the error. A gain is skewed, and without that margin its interval
    covers too rarely.
    """
    credit, count = totals.sum(axis=0)
    if not count or not redrawn[..., 1].any():
        return Wald(np.nan, np.nan, students)
    by_resample, by_shuffle = _variances(redrawn, redrawn_baseline)
    return Wald(float(credit / count - baseline), float(np.sqrt(by_resample + by_shuffle / len(totals))), students)


def _point(totals: Array, redrawn: Array, whole: Wald) -> Wald:
    """One point of the curve. Here the shuffles' noise would swamp the students', so it is taken out."""
    point = _estimate(totals, redrawn, whole.students)
    if np.isnan(point.value):
        return point
    variance = point.error**2 - _variances(redrawn, 0.0)[1] / redrawn.shape[1]
    return Wald(point.value, float(np.sqrt(max(variance, whole.error**2))), whole.students)


def _variances(redrawn: Array, baseline: Array | float) -> tuple[float, float]:
    """The variance of credit per matched student between resamples, and between the shuffles of one."""
    count = redrawn[..., 1]
    excess = redrawn[..., 0] - np.reshape(baseline, (-1, 1)) * count
    influence = (excess - excess.mean() / count.mean() * count) / count.mean()
    return influence.mean(axis=1).var(ddof=1), influence.var(axis=1, ddof=1).mean()
