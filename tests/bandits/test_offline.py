from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.bandits_coverage import check_log
from benchmarks.bandits_plain import replay_once
from pipeline.bandits import Policy, Recipe, Trial, World, replay, weighted, weighting
from pipeline.bandits.evaluation import EvaluationSettings, conclude, evaluate
from pipeline.bandits.replays import play
from pipeline.config.params import Settings
from pipeline.errors import UserError


def simulated(seed=0, **settings):
    world, rng = World(**settings), np.random.default_rng(seed)
    return world.log(world.weights(rng), rng)


def confounded(students=4000):
    """Strong students mostly get action 1, which is 0.2 worse for everyone but looks better."""
    rng = np.random.default_rng(0)
    strong = rng.random(students) < 0.5
    chance = np.where(strong, 0.9, 0.1)
    action = (rng.random(students) < chance).astype(int)
    answers = rng.random(students) < 0.3 + 0.6 * strong - 0.2 * action
    return strong, action, answers, np.where(action, chance, 1 - chance)


class Memoriser(Policy):
    """Knows nothing of a new student, but repeats the action of one that it has seen do well, and avoids it if not."""

    def start(self):
        self.memory = np.zeros((self.runs, self.problem.students, self.problem.actions))

    def scores(self, runs, contexts, left):
        return self.memory[runs, contexts.mean[:, 0].astype(int)]

    def learn(self, runs, contexts, actions, answers):
        self.memory[runs, contexts.mean[:, 0].astype(int), actions] += 2 * answers[:, 0] - 1


def test_replay_matches_a_plain_loop():
    trial, rng = simulated(missing=0.1), np.random.default_rng(0)
    orders = np.array([rng.permutation(len(trial)) for _ in range(3)])

    class FirstTie:
        random = staticmethod(np.zeros)
        choice = staticmethod(min)

    policy = Recipe.of("a_club").build(trial.problem, runs=3)
    policy.rng = FirstTie
    totals = play(trial, policy, orders, np.ones(orders.shape, int)).sum(axis=2)
    assert_allclose(totals, [replay_once("a_club", trial, order, FirstTie) for order in orders])


def test_no_student_is_scored_after_a_copy_was_trained_on():
    rng = np.random.default_rng(0)
    trial = Trial.of(np.arange(60), np.arange(60) % 2, rng.permutation(60) % 2, "uniform")
    orders = rng.permuted(np.tile(np.arange(60), (300, 1)), axis=1)

    earned, count = play(trial, Memoriser(trial.problem, Settings(), 300), orders, np.full((300, 60), 3)).sum(
        axis=(0, 2)
    )
    assert earned / count == pytest.approx(0.5, abs=0.02)
    rows = np.tile(np.arange(60), 3)
    thrice = Trial.of(trial.contexts[rows], trial.action[rows], trial.answers[rows], "uniform")
    leaky = replay(thrice, Recipe(Memoriser, Settings()), shuffles=100, resamples=2)
    assert leaky.credit.value > 0.6


def test_more_shuffles_do_not_shrink_the_interval_away():
    trial, recipe = simulated(), Recipe.of("random")
    few, many = (replay(trial, recipe, shuffles).credit for shuffles in (200, 4000))
    by_student = trial.reward.std() / np.sqrt(len(trial))
    assert many.error < few.error < 2 * by_student
    assert many.error == pytest.approx(by_student, rel=0.2)


def test_the_curve_rises_with_training():
    found = replay(simulated(world="independent", students=200), Recipe.of("cpt"), shuffles=200, resamples=20)
    assert found.curve.trained == sorted(found.curve.trained)
    assert found.curve.credit[-1].value > found.curve.credit[0].value + 0.04
    assert found.matched == pytest.approx(50, abs=8)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda x, action, y, p: Trial.of(x, action, y, p), "run from 0.1 to 0.9"),
        (lambda x, action, y, p: Trial.of(x, action, y), "unknown"),
        (lambda x, action, y, p: Trial.of(x, action, y, within=x), "estimated"),
        (lambda x, action, y, p: Trial.of(x, action, y, "uniform"), "context predicts the action"),
        (lambda x, action, y, p: Trial.of(x[x], action[x], y[x], "uniform"), "were given"),
    ],
)
def test_replay_refuses_a_log_that_was_not_uniform(build, reason):
    with pytest.raises(UserError, match=reason):
        replay(build(*confounded(300)), Recipe.of("cpt"))


@pytest.mark.parametrize(
    ("probability", "reason"), [(None, "need the probability"), ("uniform", "said to be uniformly")]
)
def test_weighted_estimates_never_assume_a_probability(probability, reason):
    with pytest.raises(UserError, match=reason):
        weighted(Trial.of(*confounded(300)[:3], probability), Recipe.of("cpt"))


@pytest.mark.parametrize("estimated", [False, True])
def test_weighting_undoes_confounding(estimated):
    strong, action, answers, probability = confounded()
    assert answers[action == 1].mean() > answers[action == 0].mean()
    trial = Trial.of(strong, action, answers, **{"within": strong} if estimated else {"probability": probability})
    found = weighting.weigh(trial, weighting.always(trial, 1))
    weights = action / trial.probability
    assert found.ips.credit.value == pytest.approx(weights @ answers / weights.sum())
    assert found.effective_students == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    for outcome in (found.ips, found.doubly_robust):
        assert outcome.credit.value == pytest.approx(0.4, abs=3 * outcome.credit.error)
        assert outcome.gain.interval()[1] < 0


def test_doubly_robust_survives_wrong_probabilities():
    strong, action, answers, _ = confounded()
    trial = Trial.of(2 * strong - 1, action, answers, np.full(len(action), 0.5))
    found = weighting.weigh(trial, weighting.always(trial, 1))
    assert found.doubly_robust.credit.value == pytest.approx(0.4, abs=0.03)
    assert found.ips.credit.value > 0.6


def test_a_students_choice_never_depends_on_their_own_result():
    trial, recipe = simulated(), Recipe.of("default")
    chances = weighting.forward_chances(trial, recipe, 0)
    flipped, early = trial.answers.copy(), weighting._order(trial, 0)[5]
    flipped[early] = 1 - flipped[early]
    changed = weighting.forward_chances(replace(trial, answers=flipped), recipe, 0)
    assert (changed[early] == chances[early]).all()
    assert (changed != chances).any()


def test_policies_keep_to_the_actions_that_a_stratum_had():
    action, stratum = np.arange(60) % 3, np.arange(60) >= 30
    trial = Trial.of(np.zeros(60), np.where(stratum, action % 2, action), action == 2, within=stratum)
    for chances in (weighting.forward_chances(trial, Recipe.of("default"), 0), weighting.always(trial, 2)):
        assert not chances[stratum, 2].any()
        assert_allclose(chances.sum(axis=1), 1)


def test_probabilities_of_the_wrong_thing_are_noticed():
    action = (np.random.default_rng(0).random(1000) < 0.8).astype(int)
    assert Trial.of(np.zeros(1000), action, action, np.full(1000, 0.8)).misweighted() == ["0"]
    assert not Trial.of(np.zeros(1000), action, action, np.where(action, 0.8, 0.2)).misweighted()


@pytest.mark.parametrize("name", ["related", "no_effect"])
def test_intervals_cover_the_truth(name):
    checks = [check_log(Recipe.of("cpt"), World(world=name), seed, replays=seed < 6) for seed in range(40)]
    for method in ("inverse propensity", "doubly robust", "replay"):
        credit, gain, claimed, _ = np.mean([each[method] for each in checks if method in each], axis=0)
        assert min(credit, gain) > 0.8
        assert name == "related" or claimed < 0.2


@pytest.mark.parametrize(("name", "better"), [("no_effect", []), ("independent", ["default"])])
def test_verdict(name, better):
    trial, settings = simulated(world=name, students=400), EvaluationSettings(replay=False)
    report = conclude(trial, {"default": evaluate(trial, Recipe.of("default"), settings)}, settings, [])
    assert report["better_than_random"] == better
    assert ("Better than random" if better else "No policy can be told from random") in report["verdict"]
