import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import ttest_ind

from benchmarks.bandits_verdicts import DESIGNS, claims, simulate, verdict
from pipeline.bandits import Recipe, Trial, make_policy
from pipeline.bandits.comparison import compare
from pipeline.bandits.evaluation import EvaluationSettings, conclude, evaluate
from pipeline.bandits.logs import LogColumns, trial_of
from pipeline.bandits.regression import Regression
from pipeline.errors import UserError
from pipeline.tables.cells import Cells

ROSTER = "student,pretest\n" + "".join(f"s{at},{'' if at == 3 else 40 + at}\n" for at in range(40))


def report(trial):
    settings = EvaluationSettings(replay=False)
    found = conclude(trial, {"default": evaluate(trial, Recipe.of("default"), settings)}, settings, [])
    return json.loads(json.dumps(found, allow_nan=False))


def through_init(cli, folder, table, policies="[default]"):
    table.write_csv(folder / "log.csv")
    assert cli("init", folder, "--preset", "bandit", "--answers", folder / "log.csv")[0] == 0
    code, output = cli("run", folder / "stages.yaml", "--set", f"bandit.policies={policies}")
    assert code == 0, output
    return json.loads((folder / "outputs/bandit.json").read_text(), parse_constant=pytest.fail)


def test_the_regression_is_weighted_least_squares_with_dummies_for_strata():
    rng = np.random.default_rng(0)
    x, action, round = rng.normal(size=(90, 2)), rng.integers(3, size=90), np.arange(90) // 30
    y, chance, student = rng.random(90), rng.uniform(0.1, 0.6, 90), np.arange(90) % 30
    trial = Trial.of(x, action, y, chance, student=student, round=round)
    (gap,), (mean,) = Regression(trial, x).differences(y[:, None], np.array([[0, 1, -1], [1, 0, 0]]))
    design = np.column_stack([np.eye(3)[action], x, np.eye(3)[round][:, 1:]])
    solve = np.linalg.inv(design.T / chance @ design) @ design.T / chance
    rows, residual = solve[1] - solve[2], (y - design @ solve @ y) / np.sqrt(1 - np.diag(design @ solve))
    assert gap.value == pytest.approx(rows @ y)
    assert gap.error >= np.sqrt(30 / 29 * (np.bincount(student, rows * residual) ** 2).sum()) - 1e-12
    assert gap.error < 1.3 * np.sqrt((np.bincount(student, rows * residual) ** 2).sum())
    design[:, :3] = 1, 0, 0
    assert mean.value == pytest.approx(np.average(design @ solve @ y, weights=1 / chance))


def test_two_plain_groups_get_the_interval_of_a_t_test():
    action, y = np.arange(100) % 2, np.random.default_rng(0).random(100) * 0.7
    y += 0.2 * (action == 0)
    (pair,) = compare(Trial.of(np.zeros(100), action, y, "uniform"))[1]
    assert_allclose(pair.difference.interval(), ttest_ind(y[::2], y[1::2]).confidence_interval(), atol=1e-3)


def test_a_winner_is_seldom_named_with_no_effect_and_mostly_with_one():
    def named(design, effect, logs):
        return np.mean([claims(verdict(simulate(design, 120, effect, seed), False))[0] for seed in range(logs)])

    assert np.mean([named(design, "none", 30) for design in DESIGNS]) <= 0.05
    assert named("scores", "main", 20) > 0.6


@pytest.mark.parametrize(("effect", "best", "helps"), [("main", "a", False), ("by context", None, True)])
def test_the_verdict_names_the_action_and_then_personalising(effect, best, helps):
    found = report(simulate("randomised", 500, effect, 0))
    assert (found["best_action"], found["personalising"]["helps"]) == (best, helps)
    first, second = found["verdict"].split(". ")[:2]
    assert first.startswith("'a' is better than 'b' by 0.1" if best else "No action can be told from another")
    assert second.startswith("Personalising helps" if helps else "Personalising shows no gain")


@pytest.mark.parametrize("header", ["pretest", "reading_age"])
@pytest.mark.parametrize("rule", [np.asarray, lambda x: np.abs(x) - 0.7])
def test_a_confounded_log_gets_no_verdict(cli, tmp_path, header, rule):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    columns = {"action": np.where(rule(x) > 0, "v", "t"), header: x, "outcome": rng.random(200) < expit(3 * rule(x))}
    found = through_init(cli, tmp_path, pl.DataFrame(columns))
    assert found["verdict"].startswith("No verdict: the contexts predict the action")
    assert header in found["verdict"]
    assert (found["best_action"], found["better_than_random"], found["worse_than_random"]) == (None, [], [])
    assert "gain over random" not in (tmp_path / "outputs/bandit.html").read_text()


def test_groups_that_each_had_one_action_cannot_be_compared():
    action = np.arange(60) % 2
    assert (
        "too few students can be compared" in report(Trial.of(np.zeros(60), action, action, within=action))["verdict"]
    )


def test_a_real_log_gives_the_papers_policies_an_intercept_unless_told_not_to(cli, tmp_path):
    table = pl.DataFrame({"arm": ["a", "b"] * 10, "outcome": [1, 0, 0, 1] * 5})
    found = through_init(cli, tmp_path, table, "{a_club: {}, cpt: {intercept: false}}")["policies"]
    assert [found[name]["params"]["intercept"] for name in ("a_club", "cpt")] == [True, False]


@pytest.mark.parametrize("questions", [1, 4])
def test_blank_failures_are_reported_by_action_and_name_no_winner(questions):
    rng, action = np.random.default_rng(0), np.arange(400) % 2
    answers = 1.0 * (rng.random((400, questions)) < np.where(action, 0.4, 0.6)[:, None])
    assert report(Trial.of(np.zeros(400), action, answers, np.full(400, 0.5)))["best_action"] == "0"
    truth = answers[action == 1].mean()
    answers[(action[:, None] == 1) & (answers == 0)] = np.nan
    found = report(Trial.of(np.zeros(400), action, answers, np.full(400, 0.5)))
    assert found["verdict"].startswith("No verdict: missing outcomes")
    assert found["by_action"]["1"]["missing"] == pytest.approx(1 - truth)
    assert found["by_action"]["1"]["bounds"] == pytest.approx([truth, 1])
    assert found["by_action"]["0"]["missing"] == 0
    assert "do not fit" not in " ".join(found["notes"])


def test_repeating_every_row_does_not_narrow_the_intervals():
    once = simulate("scores", 80, "main", 0)
    rows = np.tile(np.arange(80), 4)
    again = Trial.of(once.contexts[rows], once.action[rows], once.answers[rows], "uniform", student=rows)
    first, second = report(once), report(again)
    assert second["students"] == 80
    assert second["differences"][0]["error"] == pytest.approx(first["differences"][0]["error"], rel=0.1)
    errors = [each["always"][name]["ips"]["credit"]["error"] for each, name in ((first, "a"), (second, "0"))]
    assert errors[0] == pytest.approx(errors[1])


@pytest.mark.parametrize("seed", range(12))
def test_a_few_students_get_estimates_within_0_to_1(seed):
    rng, count = np.random.default_rng(seed), 4 + seed
    trial = Trial.of(
        rng.normal(size=count), np.arange(count) % 2, rng.random(count) < 0.7, rng.uniform(0.1, 0.9, count)
    )
    found = report(trial)
    methods = [
        each[name] for each in (found["policies"] | found["always"]).values() for name in ("ips", "doubly_robust")
    ]
    credits = [*(each["credit"] for each in [*methods, *found["by_action"].values()]), found["logged_credit"]]
    ends = [each[key] for each in credits + found["policies"]["default"]["curve"] for key in ("value", "low", "high")]
    assert all(0 <= end <= 1 for end in ends if end is not None)
    assert count >= 10 or found["verdict"].startswith("No verdict")


def test_scores_keep_their_distances_and_their_units():
    score = np.tile([60.0, 62, 61, 63, 70, 95, 71, 96], 10)
    table = pl.DataFrame({"arm": ["a", "b"] * 40, "score": score})
    columns = LogColumns(action="arm", outcomes=["score"], probability="uniform")
    assert report(trial_of(Cells(table, "log"), columns)[0])["verdict"].startswith(
        "'b' is better than 'a' by 13.50 points"
    )
    table[5, "score"] = 999
    with pytest.raises(UserError, match=r"line 6.*'999.0' is not from 60 to 96"):
        trial_of(Cells(table, "log"), columns)


@pytest.mark.parametrize("name", ["default", "a_club", "cpt", "u_cpt", "kg"])
def test_policies_tell_apart_scores_on_one_side_of_a_half(name):
    policy = make_policy(name, actions=2, questions=1, features=0, students=240)
    for at in range(240):
        policy.update([], at % 2, [0.55 + 0.25 * (at % 2)])
    assert policy.probabilities([])[1] > 0.99


@pytest.fixture
def rounds(cli, tmp_path, monkeypatch):
    """Two rounds with weighted questions, a score, partial credit and blanks, and a third with no results yet."""
    monkeypatch.chdir(tmp_path)
    Path("roster.csv").write_text(ROSTER)
    start = "start class.json roster.csv --actions video,text --questions q1,essay=2 --contexts pretest --seed 1"
    assert cli("bandit", *start.split(), "--out-of", "essay=20")[0] == 0
    rng = np.random.default_rng(0)
    for round in "123":
        assert cli("bandit", "assign", "class.json", "roster.csv", "-o", "actions.csv", "--round", round)[0] == 0
        actions = pl.read_csv("actions.csv")
        essay = rng.integers(3, 12, 40) + 8 * (actions["action"] == "video").to_numpy()
        actions.with_columns(q1=rng.choice(["1", "0", "50%", ""], 40), essay=essay).write_csv("results.csv")
        assert round == "3" or cli("bandit", "update", "class.json", "results.csv")[0] == 0


def test_a_class_pools_its_rounds_and_its_log_gives_the_same_result(cli, tmp_path, rounds):
    output = " ".join(cli("bandit", "evaluate", "class.json")[1].split())
    assert output.startswith("'video' is better than 'text'")
    assert "80 results of 40 students are pooled" in output
    assert cli("bandit", "log", "class.json", "-o", "out.csv")[0] == 0
    found = through_init(cli, tmp_path, pl.read_csv("out.csv", infer_schema=False))
    assert found["verdict"] in output
    log = pl.read_csv("out.csv").filter(pl.col("round") < 3)
    credit = (pl.col("outcome_q1").fill_null(0) + pl.col("outcome_essay") / 10) / (
        2 + pl.col("outcome_q1").is_not_null()
    )
    assert found["logged_credit"]["value"] == pytest.approx(log.select(credit.mean()).item())


@pytest.mark.parametrize("target", ["results.csv", "roster.csv", "other.json", "stages.yaml", "log.csv"])
def test_no_command_writes_over_a_file_that_is_read(cli, rounds, target):
    Path("other.json").write_bytes(Path("class.json").read_bytes())
    cli("bandit", "log", "class.json", "-o", "log.csv")
    cli("init", ".", "--preset", "bandit", "--answers", "log.csv")
    before = Path(target).read_bytes(), Path("class.json").read_bytes()
    for command in (("log", "class.json"), ("assign", "class.json", "roster.csv", "--round", "4")):
        assert "Give another name" in cli("bandit", *command, "-o", target)[1]
    assert (Path(target).read_bytes(), Path("class.json").read_bytes()) == before


CAUSES = {
    "many schools": lambda rank: {"campus": [f"S{at * 7 % 30}" for at in rank // 10]},
    "numbered schools": lambda rank: {"school_id": rank // 10 * 7 % 30},
    "the time": lambda rank: {"began": [f"2024-02-{1 + at // 12:02} 10:{at % 12:02}" for at in rank]},
    "the last of many columns": lambda rank: (
        {f"noise{at}": np.random.default_rng(at).normal(size=300) for at in range(1, 22)} | {"reading": rank}
    ),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_no_winner_is_named_when_any_recorded_column_decided_the_action(cli, tmp_path, cause):
    rng, rank = np.random.default_rng(0), np.arange(300)
    action, outcome = rng.random((2, 300)) < expit((rank - 150) / 50)
    assert ttest_ind(1.0 * outcome[action], 1.0 * outcome[~action]).pvalue < 1e-6
    table = pl.DataFrame({"action": action, "outcome": outcome, **CAUSES[cause](rank)})
    assert through_init(cli, tmp_path, table, "[random]")["best_action"] is None


def test_init_does_not_suspect_later_results_once_the_design_is_stated(cli, tmp_path):
    action = np.arange(60) % 2
    table = pl.DataFrame({"action": action, "outcome": action, "site": np.arange(60) // 20, "next_year": action})
    table.write_csv(tmp_path / "log.csv")
    arguments = ("--preset", "bandit", "--answers", tmp_path / "log.csv")
    assert "balance: [site, next_year]" in cli("init", tmp_path / "unsaid", *arguments)[1]
    assert "balance:" not in cli("init", tmp_path / "said", *arguments, "--column", "estimate_within=site")[1]
