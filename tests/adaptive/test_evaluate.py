import numpy as np
import pytest

from pipeline.adaptive import evaluate as evaluator
from pipeline.adaptive.evaluate import Exam, evaluate
from pipeline.adaptive.policies import load_policy
from pipeline.adaptive.policy import Answers, Policy
from pipeline.errors import UserError


@pytest.fixture
def exam(bank):
    """Coin flips. Student 0 has only three answers, and runs out of questions."""
    rng = np.random.default_rng(0)
    met = rng.random((80, len(bank))) < 0.3
    met[0] = np.arange(len(bank)) < 3
    student, question = np.nonzero(met)
    answers = Answers(student, question, rng.integers(1, 5, len(student)), rng.integers(0, 2, len(student)))
    return Exam(answers, rng.random((2, len(student))) < 0.2, bank.questions)


class Parrot(Policy):
    """Asks the first question allowed, repeats what it was shown, and scribbles on its arguments."""

    def select_feature(self, masked_data, masked_binary_data, can_query):
        chosen = can_query.argmax(axis=1)
        can_query[:] = True
        return chosen

    def update_model(self, masked_data, masked_binary_data, can_query):
        masked_binary_data[:] = 1

    def predict(self, masked_data, masked_binary_data):
        return masked_binary_data


@pytest.mark.parametrize("rule", ["hidden", "askable"])
def test_scores_match_a_plain_loop(bank, exam, rule, monkeypatch):
    monkeypatch.setattr(evaluator, "_GROUP_STUDENTS", 33)
    result = evaluate(lambda seed: Parrot(bank, {}), exam, rule, 5)
    for targets, curve in zip(exam.masks, result.accuracy, strict=True):
        for rounds, accuracy in enumerate(curve):
            hits = 0
            for student in range(exam.students):
                rows = np.flatnonzero(exam.answers.student == student)
                asked = [row for row in rows if rule == "askable" or not targets[row]][:rounds]
                hits += sum(row in asked or exam.answers.correct[row] == 0 for row in rows if targets[row])
            assert accuracy == pytest.approx(hits / targets.sum())


@pytest.mark.parametrize(("rule", "leaks"), [("hidden", False), ("askable", True)])
def test_a_policy_sees_target_answers_only_by_asking_them(bank, exam, rule, leaks):
    def shown(answers):
        seen = []

        class Spy(load_policy("default")):
            def update_model(self, *tables):
                seen.append(np.stack(tables))
                super().update_model(*tables)

        evaluate(lambda seed: Spy(bank, {}), Exam(answers, exam.masks[:1], exam.questions), rule, 10)
        return np.stack(seen)

    given = exam.answers
    flipped = Answers(given.student, given.question, given.option, given.correct ^ exam.masks[0])
    assert (shown(given) != shown(flipped)).any() == leaks


def test_asking_a_forbidden_question_is_refused(bank, exam):
    class Cheat(Parrot):
        def select_feature(self, masked_data, masked_binary_data, can_query):
            return can_query.argmin(axis=1)

    with pytest.raises(UserError, match="Cheat chose a question"):
        evaluate(lambda seed: Cheat(bank, {}), exam, "hidden", 1)


@pytest.mark.parametrize("name", ["default", "most_informative", "nearest_half", "random"])
def test_coin_flips_cannot_be_predicted(bank, exam, name):
    result = evaluate(lambda seed: load_policy(name)(bank, {}, seed), exam, "hidden", 10)
    assert abs(result.accuracy[:, -1].mean() - 0.5) < 1.5 * result.margin < 0.1


def test_a_policy_can_be_reused_for_a_new_test(bank):
    policy, empty = load_policy("default")(bank, {}), np.zeros((2, len(bank)), int)
    before, revealed = policy.predict(empty, empty), empty.copy()
    revealed[:, :8] = 1
    assert (policy.predict(revealed, empty) != before).any()
    assert (policy.predict(empty, empty) == before).all()
