import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from benchmarks.bandits_plain import POLICIES
from pipeline.bandits import Contexts, Recipe, World, make_policy, policies, policy_names, regrets
from pipeline.bandits.policies import a_club, default
from pipeline.errors import UserError

LEARNERS = [name for name in policy_names() if name != "random"]
FIRST = np.zeros(1, int)


def arrays(policy):
    return {name: value.copy() for name, value in vars(policy).items() if isinstance(value, np.ndarray)}


def taught_alike(name, students=25):
    rng = np.random.default_rng(0)
    fast, plain = make_policy(name, actions=3, questions=4, features=2, students=50), POLICIES[name](3, 4, 2, rng)
    for _ in range(students):
        x, noise, action = rng.standard_normal(2), np.diag(rng.random(2) / 4), int(rng.integers(3))
        answers = np.where(rng.random(4) < 0.2, np.nan, rng.random(4) < ndtr(x[0] + action - 1))
        fast.update(x, action, answers, noise)
        plain.learn(x, noise, action, np.nan_to_num(2 * answers - 1))
    return fast, plain


@pytest.mark.parametrize("name", ["a_club", "cpt", "u_cpt", "kg"])
def test_beliefs_match_a_plain_loop(name):
    fast, plain = taught_alike(name)
    assert_allclose(fast.mean[0], plain.mean, atol=1e-4)
    assert_allclose(fast.covariance[0], plain.covariance, atol=1e-4)


@pytest.mark.parametrize(("name", "tolerance"), [("a_club", 1e-4), ("kg", 1e-9), ("default", 0.02)])
def test_scores_match_a_plain_loop(name, tolerance):
    fast, plain = taught_alike(name)
    x = np.array([0.7, -0.4])
    assert_allclose(fast.scores(FIRST, fast.prepare(Contexts.of(x)), 7)[0], plain.scores(x, 0, 7), atol=tolerance)


@pytest.mark.parametrize("name", ["cpt", "u_cpt"])
def test_draws_match_a_plain_loop(name):
    fast, plain = taught_alike(name, students=8)
    x, noise = np.array([0.7, -0.4]), np.eye(2)
    ours = fast.scores(np.zeros(4000, int), Contexts.of(x, noise)[np.zeros(4000, int)], 0)
    theirs = np.array([plain.scores(x, noise, 0) for _ in range(600)])
    assert_allclose([ours.mean(axis=0), ours.std(axis=0)], [theirs.mean(axis=0), theirs.std(axis=0)], atol=0.012)


def test_default_holds_the_dense_joint_posterior_exactly():
    fast, plain = taught_alike("default")
    assert_allclose(fast.evidence[0], plain.evidence, atol=1e-9)
    for at, (mean, covariance) in enumerate(plain.beliefs):
        loading = fast.loading[0, at].reshape(-1, 9)
        joint = loading @ fast.shared_covariance[0, at] @ loading.T
        for q in range(4):
            joint[9 * q : 9 * q + 9, 9 * q : 9 * q + 9] += fast.own_covariance[0, at, q]
        by_question = np.arange(36).reshape(3, 4, 3).transpose(1, 0, 2).ravel()
        assert_allclose(fast.own_mean[0, at].ravel() + loading @ fast.shared_mean[0, at], mean[by_question], atol=1e-9)
        assert_allclose(joint, covariance[np.ix_(by_question, by_question)], atol=1e-9)


@pytest.mark.parametrize(("name", "unrelated"), [("independent", True), ("main_effect", False)])
def test_default_learns_how_much_to_share(name, unrelated):
    world, rng = World(world=name, students=150), np.random.default_rng(0)
    trial, policy = world.log(world.weights(rng), rng), Recipe.of("default").build(world.problem)
    for row in zip(trial.contexts.mean, trial.action, trial.answers, strict=True):
        policy.update(*row)
    slopes = default.PRIORS[policy.evidence[0].argmax(), 0]
    assert (slopes[3] > slopes[:3].sum()) == unrelated


def test_a_club_stays_near_the_full_refit_after_it_stops_refitting():
    rng = np.random.default_rng(0)
    fast, plain = make_policy("a_club", actions=2, questions=1, features=2), POLICIES["a_club"](2, 1, 2, rng)
    for x in rng.standard_normal((4 * a_club.REFIT_UP_TO, 2)):
        right = rng.random() < ndtr(x[0] - x[1] / 2)
        fast.update(x, 0, [right])
        plain.past.append((x, 0, np.array([2 * right - 1])))
    mean, covariance = plain.refit(None, None, 0, 0, 1)
    assert (np.abs(fast.mean[0, 0, 0] - mean) < 0.5 * np.sqrt(np.diag(covariance))).all()


@pytest.mark.parametrize("name", policy_names())
def test_an_untrained_policy_favours_no_action(name):
    policy = make_policy(name, actions=3, questions=2, features=2, students=30)
    assert_allclose(policy.probabilities([0.3, 1]), 1 / 3, atol=0.06)
    assert {policy.choose([0.3, 1]) for _ in range(40)} == {0, 1, 2}


@pytest.mark.parametrize("name", LEARNERS)
def test_missing_answers_teach_nothing(name):
    policy = make_policy(name, actions=2, questions=2, features=1, students=9)
    before = arrays(policy)
    policy.update([1.0], 0, [None, np.nan])
    for key in before.keys() - {"count", "past_contexts"}:
        assert_allclose(arrays(policy)[key], before[key])


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("credit", "best"), [([5, 1], 0), ([1, 5], 1)])
def test_credit_decides_between_actions_that_help_different_questions(name, credit, best):
    policy = make_policy(name, actions=2, questions=credit, features=0, students=40)
    for _ in range(20):
        policy.update([], 0, [1, 0])
        policy.update([], 1, [0, 1])
    assert policy.probabilities([], floor=0.1).round(1).tolist() == np.roll([0.9, 0.1], best).tolist()


@pytest.mark.parametrize("name", LEARNERS)
def test_extreme_contexts_leave_beliefs_sound(name):
    rng = np.random.default_rng(0)
    policy = make_policy(name, actions=2, questions=1, features=2, students=400)
    with np.errstate(invalid="raise", divide="raise"):
        for turn in range(400):
            x = rng.standard_normal(2) * 10.0 ** rng.choice([-300, 0, 3, 8, 300])
            policy.update(x, policy.choose(x), [turn % 2], np.eye(2) * rng.choice([0, 1, 1e20]))
    for key, value in arrays(policy).items():
        assert np.isfinite(value).all()
        assert not key.endswith("covariance") or np.linalg.eigvalsh(value).min() > -1e-12


def test_default_shrugs_off_a_surprise_at_an_extreme_context():
    rng, policy = np.random.default_rng(0), make_policy(actions=2, questions=1, features=1, students=200)
    for turn, x in enumerate(rng.standard_normal(200)):
        policy.update([x], turn % 2, [rng.random() < ndtr(x if turn % 2 else -x)])
    policy.update([1e9], 1, [0])
    policy.update([1e9], 0, [1])
    assert [policy.choose([-1]), policy.choose([1])] == [0, 1]


def test_every_policy_beats_random_and_the_default_beats_the_papers():
    lost = {name: regrets(Recipe.of(name), World(), 40).mean() for name in policy_names()}
    assert all(lost["default"] < 0.9 * lost[name] < 0.75 * lost["random"] for name in ("a_club", "cpt", "u_cpt", "kg"))


def test_no_action_matters_in_the_no_effect_world():
    assert regrets(Recipe.of("random"), World(world="no_effect"), 5).max() == 0


def test_kg_needs_a_horizon_without_a_class_size():
    with pytest.raises(UserError, match="horizon"):
        make_policy("kg", actions=2, questions=1, features=1)
    greedy, curious = (make_policy("kg", actions=2, questions=1, features=1, horizon=h) for h in (0, 100))
    for policy in (greedy, curious):
        for answer in [1, 1, 0] * 10:
            policy.update([1], 0, [answer])
    assert (greedy.choose([1]), curious.choose([1])) == (0, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda policy: policy.choose([1, 2, 3]), "must have 2 values"),
        (lambda policy: policy.choose([1, np.nan]), "missing or infinite"),
        (lambda policy: policy.choose([1, 2], [[1, 3], [3, 1]]), "positive semi-definite"),
        (lambda policy: policy.update([1, 2], -1, [1]), "index from 0 to 1"),
        (lambda policy: policy.update([1, 2], 0, [1.5]), "from 0 to 1"),
        (lambda policy: policy.update([1, 2], 0, [1, 1]), "needs 1 answers"),
        (lambda policy: policy.probabilities([1, 2], floor=0.6), "floor"),
        (lambda policy: Recipe.of("ctp"), "Did you mean 'cpt'"),
        (lambda policy: Recipe.of("cpt", {"varience": 1}), "Did you mean 'variance'"),
        (lambda policy: make_policy(actions=50, questions=200, features=50), "over 1 GB"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(UserError, match=message):
        call(make_policy(actions=2, questions=1, features=2))


def test_a_new_policy_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "last.py").write_text(
        "import numpy as np\n"
        "from pipeline.bandits import Policy\n"
        "class Last(Policy):\n"
        "    def start(self): pass\n"
        "    def learn(self, runs, contexts, actions, signs): pass\n"
        "    def scores(self, runs, contexts, left): return np.tile(np.arange(self.problem.actions), (len(runs), 1))\n"
    )
    monkeypatch.setattr(policies, "__path__", [*policies.__path__, str(tmp_path)])
    assert make_policy("last", actions=3, questions=1, features=1).choose([0]) == 2
    assert regrets(Recipe.of("last"), World(), 2).shape == (2, 57)
