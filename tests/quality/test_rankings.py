import zipfile
from collections import Counter
from math import log

import numpy as np
import pandas as pd
import polars as pl
import pytest

TOTALS = "QuestionId,n_answers,n_correct,mean_confidence\n1,100,50,80\n2,100,95,40\n3,100,70,\n10,100,60,90\n"


def entropy(values):
    return -sum(count / len(values) * log(count / len(values)) for count in Counter(values).values())


def test_the_winners_match_plain_versions(answers, run):
    rows = pd.DataFrame(answers.to_dict(as_series=False))
    rows["right"] = (rows.AnswerValue == rows.CorrectAnswer).astype(int)
    rows["surprise"] = (rows.right - rows.groupby("UserId").right.transform("mean")).abs()
    by = rows.groupby("QuestionId")
    h4, h2, confidence = by.AnswerValue.agg(entropy), by.right.agg(entropy), by.Confidence.mean()

    def within(name):
        return rows.groupby(["QuestionId", name]).right.transform(lambda x: entropy(x)).groupby(rows.QuestionId).mean()

    def z(values):
        return (values.fillna(values.mean()) - values.mean()) / values.fillna(values.mean()).std()

    trusted = confidence.where(by.Confidence.count() >= 20)
    expected = {
        "aidemy": -sum(signal.round(10).rank(ascending=False) for signal in (h4, h2, by.surprise.mean())),
        "tal": z(h4) + z(h2) + 0.7 * z(within("GroupId")) + 0.1 * z(within("QuizId")) - z(trusted),
        "sydney": -confidence.fillna(confidence.mean()),
    }
    ranking, about, _ = run(answers)
    for name, score in expected.items():
        assert ranking[f"{name}_rank"].to_list() == score.round(10).rank(ascending=False, method="first").tolist()
    assert {name: each["missing"] for name, each in about["rankings"].items() if each["missing"]} == {
        "aidemy": ["text"]
    }


def test_planted_faults_are_flagged_and_nothing_else(answers, run, tmp_path):
    ranking, _, _ = run(answers)
    assert dict(ranking.drop_nulls("flags")["QuestionId", "flags"].iter_rows()) == {
        0: "likely wrong key (option A behaves like the key)",
        1: "dead distractor (option D)",
        2: "too few answers",
        3: "weak",
    }
    assert ranking["ranking"][0] == 30
    assert min(ranking["ranking"][1], ranking["ranking"][3]) > 24
    width = ranking["default_rank_worst"] - ranking["default_rank_best"]
    assert width.arg_max() == 2
    assert ranking["ranking"].is_between(ranking["default_rank_best"], ranking["default_rank_worst"]).all()
    curves = pl.read_csv(tmp_path / "outputs" / "option_curves.csv").filter(QuestionId=5, is_key=True)
    assert curves["share"][-1] > curves["share"][0] + 0.3


def test_an_unanswered_question_lands_in_the_middle(run):
    rng = np.random.default_rng(0)
    chosen = np.array([rng.multinomial(200 * (at > 0), rng.dirichlet([6, 2, 2, 2])) for at in range(101)])
    counts = {f"n_{option}": chosen[:, at] for at, option in enumerate("ABCD")}
    ranking, _, _ = run(
        pl.DataFrame({"item": range(101), "n": chosen.sum(axis=1), "n_correct": chosen[:, 0], **counts})
    )
    first = ranking.row(0, named=True)
    assert first["default_rank_best"] < 20 < 35 < first["ranking"] < 70 < 80 < first["default_rank_worst"]


def test_the_submission_holds_the_chosen_ranking(run, tmp_path):
    ranking, _, output = run(TOTALS, settings=["quality.ranking=sydney"])
    assert ranking.columns[:2] == ["QuestionId", "ranking"]
    with zipfile.ZipFile(tmp_path / "outputs" / "submission_task_3.zip") as archive:
        assert archive.read("submission_task_3.csv") == b"QuestionId,ranking\n1,3\n2,1\n3,2\n10,4\n"
    assert "Signals missing for default: discrimination, distractors" in output


def test_totals_give_what_their_answers_give(answers, run):
    counts = {f"n_option_{option}": (pl.col("AnswerValue") == option).sum() for option in "ABCD"}
    totals = answers.group_by("QuestionId").agg(
        n_answers=pl.len(),
        n_correct=(pl.col("AnswerValue") == pl.col("CorrectAnswer")).sum(),
        key=pl.col("CorrectAnswer").first(),
        **{f"n_conf_{level}": (pl.col("Confidence") == level).sum() for level in range(0, 101, 25)},
        **counts,
    )
    raw, summed = run(answers)[0], run(totals)[0]
    assert raw["balance", "sydney_rank"].equals(summed["balance", "sydney_rank"])
    np.testing.assert_allclose(raw["distractors"], summed["distractors"], atol=0.1)
    assert summed["flags"][1] == "dead distractor (option D)"


def test_a_log_of_results_alone_is_ranked(answers, run):
    plain = answers.select("UserId", "QuestionId", correct=pl.col("AnswerValue") == pl.col("CorrectAnswer"))
    _, about, output = run(plain)
    assert about["rankings"]["default"] == {
        "used": ["balance", "discrimination"],
        "missing": ["distractors", "confidence"],
    }
    assert "The ranking is not made" in output
    assert "needs confidence" in run(plain, settings=["quality.ranking=sydney"], fails=True)


def test_pairs_are_scored_beside_chance(run, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text(",left,right,A,B,note\n1,2,1,1,2.0,x\n2,10,3,2,,y\n3,1,77,1,1,z\n")
    _, about, output = run(TOTALS, "--test", pairs)
    assert about["rankings"]["sydney"]["agreement"] == {"A": 1.0, "B": 0.0}
    assert about["rankings"]["sydney"]["p_value"] == pytest.approx(0.25, abs=0.02)
    assert about["chance"]["mean"] == pytest.approx((1 + 0.5 + 0.5 + 0.5) / 4, abs=0.02)
    assert "a random ranking scores" in output and "lacks one of their questions: 1" in output
    pairs.write_text("left,right,A\n2,1,1\n10,3,2\n1,3,0\n")
    assert "line 4, column 'A'" in run(TOTALS, "--test", pairs, fails=True)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,5,2,50", "'1' is repeated"),
        ("4,5,6,50", "more than the question's answers"),
        ("4,-5,0,50", "not a count"),
        ("4,,0,50", "an empty cell is not a count"),
        (",5,1,50", "not a question id"),
    ],
)
def test_bad_totals_name_their_line(run, row, message):
    output = run(f"{TOTALS}{row}\n", fails=True)
    assert "line 6" in output and message in output


def test_a_spreadsheets_totals_row_and_grouped_digits_are_understood(run):
    ranking, _, _ = run('QuestionId,n_answers,n_correct\n1,"1,200",600\n2,90,45\nTotal,"1,290",645\n')
    assert ranking["QuestionId", "answers"].rows() == [(1, 1200), (2, 90)]


def test_ids_stay_text_in_the_page_and_the_sheet(run, tmp_path):
    ranking, _, _ = run("question,n_answers,p_correct\n<script>x</script>,40,50%\n=1+1,40,0.9\n")
    assert "'=1+1" in ranking["QuestionId"]
    page = (tmp_path / "outputs" / "quality.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page
