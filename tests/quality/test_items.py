import io
import json

import numpy as np
import polars as pl
import pytest

from benchmarks.item_flags import Form, analysed, reversals
from pipeline.adaptive.bank import Bank
from pipeline.adaptive.session import Session
from pipeline.quality.flags import find_flags

BANK = "--set", "stages.bank={kind: bank}"


@pytest.fixture(scope="module")
def sheet():
    """Scored 0/1. Question 0 is marked backwards, 1 is a coin, and 2 is much harder for gender 2."""
    rng = np.random.default_rng(0)
    gender = 1 + np.arange(600) % 2
    results = Form.drawn(rng, 12).sheet(rng, rng.normal(size=600), -1.5 * np.outer(gender - 1, np.arange(12) == 2))
    results[:, 0], results[:, 1] = 1 - results[:, 0], rng.integers(0, 2, 600)
    student, question = np.indices(results.shape).reshape(2, -1)
    columns = {"student": student, "question": question, "correct": results.ravel(), "gender": gender[student]}
    return pl.DataFrame(columns | {"question_text": [f"Is <b>{each}</b> prime?" for each in question]})


@pytest.fixture(scope="module")
def outputs(sheet, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("items")
    sheet.write_csv(folder / "answers.csv")
    assert cli("init", folder, "--preset", "quality", "--answers", folder / "answers.csv")[0] == 0
    code, output = cli("run", folder / "stages.yaml", *BANK, "--set", "quality.dif=gender")
    assert code == 0, output
    return folder / "outputs"


def test_the_report_and_the_bank_give_one_verdict(outputs):
    report, bank = pl.read_csv(outputs / "question_ranking.csv").sort("QuestionId"), pl.read_csv(outputs / "bank.csv")
    assert report["flags"].to_list() == ["reversed", "weak", "DIF (harder for gender 2)", *[None] * 9]
    shared = [name for name in bank.columns if name in report.columns]
    assert len(shared) == 8 and report[shared].equals(bank[shared]) and bank["flag"].equals(report["flags"])
    assert report["ranking"][:2].to_list() == [12, 11] and report["discrimination"][0] < -0.5


def test_a_session_skips_the_reversed_question_and_scores_as_the_report_does(outputs, sheet):
    session = Session(Bank.load(outputs / "bank.npz"))
    results = sheet.filter(student=7)["correct"]
    while (question := session.next_question()) is not None:
        session.record(question, results[int(question)])
    assert set(session.answers) == {str(question) for question in range(1, 12)}
    session.record(0, results[0])
    score = pl.read_csv(outputs / "student_scores.csv").row(7, named=True)
    assert (session.ability().mean, session.ability().error) == pytest.approx(
        (score["ability"], score["error"]), abs=1e-3
    )


def test_the_page_opens_with_what_to_fix_and_ends_with_the_rankings(outputs):
    page = (outputs / "quality.html").read_text(encoding="utf-8")
    parts = ["What to do", "Is &lt;b&gt;0&lt;/b&gt; prime?", "Stronger students do worse", "How well it measures"]
    places = [page.index(part) for part in (*parts, "Differences between groups", "The questions", "aidemy")]
    assert places == sorted(places) and page.count("<svg") == 12 + 3


def test_curves_reliability_and_information_match_plain_formulas(outputs, sheet):
    results = sheet["correct"].to_numpy().reshape(600, 12)
    about, bank = json.loads((outputs / "quality.json").read_text()), pl.read_csv(outputs / "bank.csv")
    assert about["alpha"] == pytest.approx(12 / 11 * (1 - results.var(axis=0).sum() / results.sum(axis=1).var()))
    assert about["alpha"] < about["reliability"] < 0.85
    a, b, c = bank["discrimination", "difficulty", "guess"].to_numpy().T
    p = c + (1 - c) / (1 + np.exp(-a * (1 - b)))
    information = pl.read_csv(outputs / "test_information.csv").filter(ability=1)["information"].item()
    assert information == pytest.approx(np.sum(a**2 * (1 - p) / p * ((p - c) / (1 - c)) ** 2), rel=1e-3)
    curves = pl.read_csv(outputs / "item_curves.csv")
    rise = (
        curves.group_by("question").agg(pl.col("credit").last() - pl.col("credit").first()).sort("question")["credit"]
    )
    assert rise[0] < -0.2 and abs(rise[1]) < 0.15 and rise[2:].min() > 0.2


def test_groups_are_not_compared_without_demographics(run, sheet, tmp_path):
    ranking, _, output = run(sheet, settings=["quality.dif=gender", "demographics=false"])
    assert "`demographics` is false" in output and not (tmp_path / "outputs" / "dif.csv").exists()
    assert ranking["flags"][2] is None and "gender" not in (tmp_path / "outputs" / "quality.html").read_text()
    assert "Did you mean 'gender'?" in run(sheet, settings=["quality.dif=gendre"], fails=True)


@pytest.mark.parametrize("preset", ["quality", "fast"])
def test_a_session_needs_no_bank_stage_and_leaves_the_outputs_alone(cli, sheet, tmp_path, monkeypatch, preset):
    sheet.write_csv(tmp_path / "answers.csv")
    assert cli("init", tmp_path, "--preset", preset, "--answers", tmp_path / "answers.csv")[0] == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n" * 20))
    code, output = cli("session", tmp_path / "stages.yaml", "--length", 20)
    assert code == 0 and "after 11 answers" in output and "Question 0:" not in output
    assert [path.name for path in (tmp_path / "outputs").iterdir()] == ["cache"]


def test_reversed_questions_are_caught_from_100_students():
    caught, _, false = reversals(25)
    assert caught >= 0.95 and false <= 0.01


def test_students_who_answer_little_do_not_make_questions_weak():
    rng = np.random.default_rng(0)
    results = Form.drawn(rng, 20).sheet(rng, rng.normal(size=5000))
    results[rng.random(results.shape) > 0.1] = -1
    evidence = analysed(results).evidence
    assert evidence.column("correlation").min() < 0.15 and not find_flags(evidence, 30).weak.any()


def test_totals_with_correlations_are_flagged_too(run):
    ranking, _, _ = run("item,n,n_correct,correlation\n1,600,300,0.4\n2,600,300,0.05\n3,600,300,-0.3\n4,35,20,0.05\n")
    assert ranking["flags"].to_list() == [None, "weak", "reversed", None]


def test_the_default_ranking_prefers_the_question_that_students_doubt(run):
    ranking, about, _ = run("item,n,n_correct,mean_confidence\n1,500,300,90\n2,500,300,40\n3,500,300,65\n")
    assert ranking["ranking"].to_list() == [3, 1, 2] and "confidence" in about["rankings"]["default"]["used"]


def test_partial_credit_is_graded(run, tmp_path):
    rng = np.random.default_rng(0)
    ability = rng.normal(size=(300, 1)) * np.where(np.arange(6) == 0, -1, 1)
    credit = ((ability + rng.logistic(size=(300, 6)) / 1.5)[..., None] > [-0.5, 1.0]).mean(axis=2)
    student, question = np.indices(credit.shape).reshape(2, -1)
    ranking, _, _ = run(pl.DataFrame({"student": student, "question": question, "score": credit.ravel()}))
    assert ranking["flags"].to_list() == ["reversed", *[None] * 5]
    np.testing.assert_allclose(ranking["mean_credit"], credit.mean(axis=0), atol=1e-4)
    levels = pl.read_csv(tmp_path / "outputs" / "item_levels.csv").filter(question=3)
    assert levels["credit"].to_list() == [0, 0.5, 1] and levels["threshold"][2] == ranking["difficulty"][3]


def test_omissions_that_are_scored_wrong_are_no_option(run, answers, tmp_path):
    omitted = pl.when(pl.int_range(pl.len()) % 37 == 0).then(pl.lit("X")).otherwise("AnswerValue")
    ranking, _, _ = run(answers.with_columns(AnswerValue=omitted), "--no-answer", "X", "--no-answer-as", "wrong")
    assert ranking["answers"].sum() == answers.height and ranking["flags"].str.contains("dead").sum() == 1
    assert set(pl.read_csv(tmp_path / "outputs" / "option_curves.csv")["option"]) == set("ABCD")
