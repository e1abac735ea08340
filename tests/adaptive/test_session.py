import io
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from pipeline.adaptive.session import Session
from pipeline.errors import UserError


def play(session, answer):
    while (question := session.next_question()) is not None:
        session.record(question, answer(question))
    return session


def test_answers_become_a_bank_that_picks_questions_and_flags_thin_ones(project, bank):
    table = pl.read_csv(project / "outputs" / "bank.csv")
    assert table.filter(pl.col("flag") == "too few answers")["question"].to_list() == [59]
    session = play(Session(bank), lambda question: int(question) % 2)
    assert sorted(session.answers, key=int) == bank.questions.tolist()
    assert list(session.answers)[-1] == "59"
    assert session.stopped == "no questions left"


def test_right_answers_bring_harder_questions(bank):
    strong, weak = (play(Session(bank, length=8), lambda question, right=right: right) for right in (True, False))
    easiness = [bank.select(list(session.answers)).model.easiness.mean() for session in (strong, weak)]
    assert easiness[0] < easiness[1]
    assert strong.ability().mean > 1 and weak.ability().mean < -1
    assert (strong.stopped, strong.answered) == ("length", 8)


def test_intervals_cover_simulated_students(bank):
    rng, abilities, subjects = np.random.default_rng(0), [], []
    first = bank.members[0, bank.members[1] == 0]
    for _ in range(150):
        student = rng.normal(size=bank.model.loadings.shape[1])
        chance = bank.guess + (1 - bank.guess) * ndtr(bank.model.easiness + bank.model.loadings @ student)
        right = dict(zip(bank.questions, rng.random(len(bank)) < chance, strict=True))
        session = play(Session(bank, length=12), right.get)
        (mastery,) = (each for each in session.mastery() if each.subject == bank.subjects[0])
        abilities.append(abs(session.ability().mean - student[0]) < 1.645 * session.ability().error)
        subjects.append(mastery.low < chance[first].mean() < mastery.high)
    assert 0.8 < np.mean(abilities) < 0.97 and 0.8 < np.mean(subjects) < 0.97


def test_it_stops_as_soon_as_the_precision_is_reached(bank):
    session = play(Session(bank, precision=0.45), lambda question: int(question) % 2)
    shorter = play(Session(bank, length=session.answered - 1), lambda question: int(question) % 2)
    assert session.stopped == "precision"
    assert session.ability().error <= 0.45 < shorter.ability().error


@pytest.mark.parametrize("answer", [lambda at: True, lambda at: False, lambda at: at < 1000, lambda at: at >= 1000])
def test_estimates_stay_finite(bank, answer):
    large = bank.select(np.resize(bank.questions, 2000).tolist())
    session = Session(replace(large, questions=np.arange(2000).astype(str), discrimination=3 * large.discrimination))
    for at in range(2000):
        session.record(at, answer(at))
    assert np.isfinite(session.ability().mean) and 0 < session.ability().error < 1
    assert all(0 <= each.low <= each.high <= 1 for each in session.mastery())


def test_an_empty_bank_ends_cleanly(bank):
    for session in (Session(bank, questions=[]), Session(bank.select([]))):
        assert (session.next_question(), session.stopped) == (None, "no questions left")
        assert (session.ability().mean, session.ability().error) == pytest.approx((0, 1))
    assert Session(bank.select([])).mastery() == []


def test_a_resumed_session_goes_on_as_if_unbroken(bank, tmp_path):
    whole = Session(bank, length=6, questions=range(30))
    for result in (True, None, False):
        whole.record(whole.next_question(), result)
    whole.save(tmp_path / "s.json")
    resumed = Session.load(tmp_path / "s.json", bank)
    for session in (whole, resumed):
        play(session, lambda question: int(question) > 10)
    assert (resumed.answers, resumed.ability(), resumed.mastery()) == (whole.answers, whole.ability(), whole.mastery())
    assert len(whole.answers) == 7


@pytest.mark.parametrize(
    ("question", "result", "message"), [(1, False, "already"), ("x", True, "no question 'x'"), (2, "no", "not 'no'")]
)
def test_a_bad_record_changes_nothing(bank, question, result, message):
    session = Session(bank)
    session.record(1, True)
    before = session.ability()
    with pytest.raises(UserError, match=message):
        session.record(question, result)
    assert (session.answers, session.ability()) == ({"1": True}, before)


def test_the_terminal_pauses_and_resumes(project, cli, tmp_path, monkeypatch):
    saved = tmp_path / "student.json"
    command = "session", project / "stages.yaml", "--save", saved
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nperhaps\nN\ns\n"))
    code, output = cli(*command, "--length", 3)
    assert code == 0 and "Paused" in output
    monkeypatch.setattr("sys.stdin", io.StringIO("y\ny\n"))
    code, output = cli(*command)
    assert code == 0 and "Stopped: length" in output and "Algebra" in output
    assert [result for _, result in json.loads(saved.read_text())["answers"]] == [True, False, None, True]


def test_the_terminal_leaves_a_file_that_is_not_a_session(project, cli, tmp_path):
    (notes := tmp_path / "notes.json").write_text('{"version": 3}')
    code, output = cli("session", project / "stages.yaml", "--save", notes)
    assert code == 1 and "not a session" in output
    assert notes.read_text() == '{"version": 3}'
