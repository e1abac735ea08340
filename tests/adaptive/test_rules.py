import io
import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.special import expit, ndtr

from pipeline.adaptive.bank import Bank, load_arrays
from pipeline.adaptive.exchange import read_abc
from pipeline.adaptive.session import Session
from pipeline.adaptive.simulation import sit
from pipeline.errors import UserError

RNG = np.random.default_rng(0)
A, B, C = RNG.uniform(0.8, 3.5, 60).round(3), RNG.normal(size=60).round(3), RNG.uniform(0, 0.25, 60).round(3)


@pytest.fixture
def table(tmp_path):
    subjects = np.array(["Algebra", "Shape", "Number"])[np.arange(60) % 3]
    pl.DataFrame({"item": range(60), "a": A, "b": B, "c": C, "subjects": subjects}).write_csv(tmp_path / "abc.csv")
    return tmp_path / "abc.csv"


def recorded(bank, pairs):
    session = Session(bank)
    for question, right in pairs:
        session.record(question, right)
    return session


def student(ability, seed=0):
    return np.random.default_rng(seed).random(60) < C + (1 - C) * expit(A * (ability - B))


def exact(likelihood):
    mass, first, second = (
        quad(lambda t, k=k: t**k * likelihood(t) * np.exp(-t * t / 2), -8, 8, epsabs=0)[0] for k in range(3)
    )
    return first / mass, np.sqrt(second / mass - (first / mass) ** 2)


@pytest.mark.parametrize("right", [np.arange(20) >= 3, np.arange(60) % 2, np.ones(40), np.zeros(9)])
def test_ability_is_the_exact_posterior(table, right):
    n, found = len(right), recorded(read_abc(table), enumerate(right)).ability()
    chance = lambda t: C[:n] + (1 - C[:n]) * expit(A[:n] * (t - B[:n]))  # noqa: E731
    assert (found.mean, found.error) == pytest.approx(exact(lambda t: np.abs(1 - right - chance(t)).prod()), abs=1e-3)


def test_the_order_of_answers_makes_no_difference(bank):
    pairs = list(enumerate(np.arange(20) >= 3))
    forwards, backwards = recorded(bank, pairs), recorded(bank, pairs[::-1])
    assert (forwards.ability(), forwards.mastery()) == (backwards.ability(), backwards.mastery())


def test_a_bank_of_format_1_keeps_its_curves(tmp_path):
    loadings, easiness = np.array([[1.0, 0.5], [2.0, -0.3]]), np.array([0.3, -1.0])
    rest = {"answers": [50, 3], "thin": [False, True], "subjects": np.array([], str), "members": np.zeros((2, 0), int)}
    np.savez(
        tmp_path / "old.npz", version=1, questions=["p", "q"], easiness=easiness, loadings=loadings, guess=0.1, **rest
    )
    Bank.load(tmp_path / "old.npz").save(tmp_path / "new.npz")
    bank = Bank.load(tmp_path / "new.npz")
    np.testing.assert_allclose(np.c_[bank.model.easiness, bank.model.loadings], np.c_[easiness, loadings], rtol=1e-6)
    assert bank.thin.tolist() == [False, True]
    mean, _ = exact(lambda t: 0.1 + 0.9 * ndtr((2 * t - 1) / np.sqrt(1.09)))
    assert recorded(bank, [("q", True)]).ability().mean == pytest.approx(mean, abs=1e-4)


def test_pass_and_fail_stop_early_and_respect_the_minimum(table):
    bank = read_abc(table)
    strong, weak = (sit(Session(bank, cut=0, length=15), student(ability)) for ability in (2, -2))
    assert (strong.stopped, weak.stopped) == ("pass", "fail")
    assert recorded(bank, list(strong.answers.items())[:-1]).chance_above(0) < 0.95
    assert strong.chance_above(0) >= 0.95 and Session(bank).chance_above(1) == pytest.approx(ndtr(-1), abs=1e-3)
    assert sit(Session(bank, cut=0, precision=0.9, min_length=9), student(2)).answered == 9


@pytest.mark.parametrize(
    ("rules", "least"),
    [
        ({"length": 10, "quotas": {"Algebra": 7, "Shape": 3}}, [7, 3, 0]),
        ({"length": 10, "quotas": {"Algebra": 0.1, "Shape": 0.2, "Number": 0.7}}, [1, 2, 7]),
        ({"length": 10, "quotas": {"Algebra": 0.25, "Shape": 7}}, [2, 7, 0]),
        ({"precision": 0.9, "quotas": {"Number": 6}}, [0, 0, 6]),
    ],
)
def test_quotas_are_met(table, rules, least):
    asked = [int(question) % 3 for question in sit(Session(read_abc(table), **rules), student(0.5)).answers]
    assert (np.bincount(asked, minlength=3) >= least).all()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"quotas": {"Algebr": 2}}, "Did you mean 'Algebra'"),
        ({"quotas": {"Shape": 21}}, "it has 20 questions"),
        ({"length": 4, "quotas": {"Shape": 3, "Number": 2}}, "more than the whole test"),
        ({"length": 4, "min_length": 5}, "more than the length"),
        ({"length": 30, "exposure": 0.2}, "an exposure of 0.50"),
        ({"precision": float("nan")}, "precision"),
        ({"lenght": 3}, "Did you mean 'length'"),
    ],
)
def test_impossible_rules_are_refused(table, rules, message):
    with pytest.raises(UserError, match=message):
        Session(read_abc(table), **rules)


def test_exposure_is_shared_through_the_banks_folder_even_among_identical_students(table, tmp_path):
    read_abc(table).save(path := tmp_path / "bank.npz")
    shown, free = Counter(), sit(Session(Bank.load(path), length=4), student(1)).answers
    for _ in range(20):
        session = Session(Bank.load(path), length=4, exposure=0.2)
        first = session.next_question()
        session.save(tmp_path / "s.json")
        resumed = Session.load(tmp_path / "s.json", Bank.load(path))
        assert resumed.next_question() == session.next_question() == first
        shown.update(list(sit(resumed, student(1)).answers))
    assert max(shown.values()) <= 4 and len(shown) > 4 * len(free)
    assert json.loads((tmp_path / "bank.usage.json").read_text()) == {"version": 1, "tests": 20, "asked": shown}


def test_the_page_reports_error_length_and_exposure(project):
    limited, free = json.loads((project / "outputs" / "adaptive.json").read_text())["sessions"]
    assert limited["most_exposed"] <= 0.3 < free["most_exposed"] == 1
    assert limited["questions_used"] > free["questions_used"] and limited["mean_length"] == 10
    assert 0.25 < free["ability_error"] < 0.6 and "ability error" in (project / "outputs" / "adaptive.html").read_text()
    assert not list((project / "outputs").rglob("*usage*"))


def test_the_terminal_takes_the_rules_and_a_table(table, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 30))
    code, output = cli("session", table, "--cut", -0.5, "--min-length", 6, "--quota", "Shape=5", "--exposure", 0.5)
    assert code == 0 and "Stopped: pass" in output and "after 6 answers" in output


@pytest.mark.parametrize("scale", [1, 1.7])
def test_a_bank_survives_export_and_import(project, bank, cli, tmp_path, scale):
    assert cli("bank", "export", project, "-o", tmp_path / "abc.csv", "--scale", scale)[0] == 0
    assert cli("bank", "import", tmp_path / "abc.csv", "-o", tmp_path / "b.npz", "--scale", scale)[0] == 0
    np.testing.assert_allclose(pl.read_csv(tmp_path / "abc.csv")["a"] * scale, bank.discrimination, atol=1e-3)
    for name, found in load_arrays(tmp_path / "b.npz").items():
        if found.dtype.kind == "U":
            np.testing.assert_equal(found, bank.arrays()[name])
        elif name != "topics":
            np.testing.assert_allclose(found, bank.arrays()[name], atol=1e-3)


@pytest.mark.parametrize(
    "text",
    [
        "question,a,b,c\n1,1.5,-0.5,0.2\n2,-1,1,0\n",
        '"","a","b","g","u"\r\n"1",1.5,-0.5,0.2,1\r\n"2",-1,1,0,1\r\n',
        "\ufeffBank of 2024\n\nItem;Difficulty;Discrimination;Guessing\n1;-0,5;1,5;0,2\n2;1;-1;\n",
        "Code,Gussng,Dffclt,Dscrmn\n1,0.2,-0.5,1.5\n2,0,1,-1\nMean,0.1,0.25,0.25\n",
        "a\tb\tc\td\n1.5\t-.5\t20%\t1\n-1\t1\t0\t1\n",
    ],
)
def test_tables_are_read_as_programs_and_people_write_them(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    bank = read_abc(tmp_path / "t.csv")
    assert bank.questions.tolist() == ["1", "2"] and bank.withheld.tolist() == [False, True]
    assert np.c_[bank.discrimination, bank.difficulty, bank.guess].tolist() == [[1.5, -0.5, 0.2], [-1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,a,b\n1,1,0\n1,1,0\n", "line 3.*repeated"),
        ("item,a,b\n1,1,0\n2,1,\n", "line 3.*not a difficulty"),
        ("item,a,b,c\n1,1,0,25\n", "not a chance"),
        ("item,a,b,u\n1,1,0,0.9\n", "upper asymptote"),
        ("item,a,b1,b2\n1,1,0,1\n", "several thresholds"),
        ("item,a1,d\n1,1,0\n", "no column 'b'"),
        ("item,steepness,b\n1,2,0\n", "Give 'steepness' that name"),
        ("item,b\n1,480\n2,530\n", "not on a scale"),
    ],
)
def test_bad_tables_are_explained(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        read_abc(tmp_path / "t.csv")


def test_new_questions_join_the_scale_though_their_students_are_stronger(table, cli, tmp_path):
    pl.read_csv(table)[:30].write_csv(table)
    results = np.array([student(ability, seed) for seed, ability in enumerate(RNG.normal(0.8, 0.8, 600))])[:, 15:]
    who, question = np.indices(results.shape).reshape(2, -1)
    log = pl.DataFrame({"student": who, "question": question + 15, "correct": results.ravel()})
    log.write_csv(tmp_path / "new.csv")
    config = tmp_path / "stages.yaml"
    config.write_text("version: 1\nprotocol: completion\ndata: {answers: new.csv}\nstages: {bank: {anchor: abc.csv}}\n")
    code, output = cli("run", config)
    assert code == 0, output
    bank = Bank.load(tmp_path / "outputs" / "bank.npz").select([str(each) for each in range(60)])
    np.testing.assert_equal(np.c_[bank.discrimination, bank.difficulty, bank.guess][:30], np.c_[A, B, C][:30])
    assert abs(np.median(bank.difficulty[30:] - B[30:])) < 0.12 and not bank.thin.any()
    assert np.median(bank.discrimination[30:] / A[30:]) == pytest.approx(1, abs=0.15) and bank.members.shape == (2, 30)
    log.filter(pl.col("question") >= 30).write_csv(tmp_path / "new.csv")
    code, output = cli("run", config)
    assert code == 1 and "nothing links their scales" in output
