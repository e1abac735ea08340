import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.bandits.classroom import editing, load_classroom
from pipeline.bandits.policy import Contexts

START = ("bandit", "start", "class.json", "roster.csv", "--actions", "video,text", "--questions", "q1,q2=2")
ASSIGN = ("bandit", "assign", "class.json", "roster.csv", "-o", "actions.csv")
UPDATE = ("bandit", "update", "class.json", "results.csv")


@pytest.fixture
def taught(cli, tmp_path, monkeypatch):
    """A class of 80 after one round, in which video helped those above 50 and text the rest."""
    monkeypatch.chdir(tmp_path)
    roster = pl.DataFrame({"student": ["=1+1", *(f"s{at}" for at in range(79))], "pretest": np.linspace(10, 90, 80)})
    roster.write_csv("roster.csv")
    assert cli(*START, "--contexts", "pretest", "--seed", 0, "--floor", 0.15)[0] == 0
    assert cli(*ASSIGN)[0] == 0
    actions = pl.read_csv("actions.csv")
    helped = (actions["action"] == "video") == (roster["pretest"] > 50)
    actions.with_columns(q1=helped, q2=helped).write_csv("results.csv")
    assert "160 new answers" in cli(*UPDATE)[1]
    return roster


def state():
    return Path("class.json").read_bytes()


def test_the_policy_learns_and_logs_the_probabilities_that_it_draws_from(cli, taught):
    first = pl.read_csv("actions.csv")
    assert first["probability"].to_list() == pytest.approx([0.5] * 80)
    assert first["student"][0] == "'=1+1"
    pl.DataFrame({"student": range(600), "pretest": [15, 85] * 300}).write_csv("roster.csv")
    assert "at least 0.15" in cli(*ASSIGN)[1]
    second = pl.read_csv("actions.csv")
    best = (second["action"] == pl.Series(["text", "video"] * 300)).to_numpy()
    assert second["probability"].to_list() == pytest.approx(np.where(best, 0.85, 0.15))
    assert best.mean() == pytest.approx(0.85, abs=0.05)


def test_repeating_a_command_changes_nothing(cli, taught):
    before, actions = state(), Path("actions.csv").read_bytes()
    pl.read_csv("results.csv").reverse().write_csv("results.csv", separator=";")
    assert "0 new answers, 160 already loaded" in cli(*UPDATE)[1]
    assert "80 kept their action" in cli(*ASSIGN)[1]
    assert "exists already" in cli(*START)[1]
    assert (state(), Path("actions.csv").read_bytes()) == (before, actions)


def test_late_answers_join_those_already_loaded(cli, taught):
    cli(*ASSIGN, "--round", "2")
    for row in ("s1,1,", "s1,,0"):
        Path("results.csv").write_text(f"student,q1,q2\n{row}\n")
        assert "1 new answers" in cli(*UPDATE, "--round", "2")[1]
    assert load_classroom(Path("class.json")).of_round("2")["s1"].answers == [1, 0]


def test_old_results_are_never_taken_for_a_new_round(cli, taught):
    cli(*ASSIGN, "--round", "2")
    assert "0 new answers, 160 already loaded" in cli(*UPDATE)[1]
    assert "is not the round" in cli(*UPDATE, "--round", "2")[1]
    pl.read_csv("results.csv").drop("round").write_csv("results.csv")
    assert "with --round" in cli(*UPDATE)[1]


def test_a_changed_answer_needs_to_be_called_a_correction(cli, taught):
    before = state()
    pl.read_csv("results.csv").with_columns(~pl.col("q2")).write_csv("results.csv")
    assert "pass --correct" in cli(*UPDATE)[1]
    assert state() == before
    assert "80 corrected" in cli(*UPDATE, "--correct")[1]
    assert state() != before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("student,q1,q2\nnobody,1,1", "line 2, column 'student': 'nobody' was not assigned"),
        ("student,q1,q2\ns1,1,1\ns1,0,1", "on an earlier row too"),
        ("student,q1,q2\ns1,,maybe", "'maybe' is not a result"),
        ("student,q1\ns1,1", "no column 'q2'"),
        ("student,action,q1,q2\ns1,podcast,,", "is not the action assigned"),
    ],
)
def test_bad_results_lose_nothing(cli, taught, text, message):
    before = state()
    Path("results.csv").write_text(text)
    code, output = cli(*UPDATE)
    assert (code, state()) == (1, before)
    assert message in output


def test_a_failed_write_leaves_the_old_state(cli, taught, monkeypatch):
    before = state()

    def torn(path, text, **_):
        path.write_bytes(text[:100].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", torn)
    assert cli(*ASSIGN, "--round", "2")[0] == 1
    assert state() == before


def test_commands_at_the_same_time_lose_no_decision(taught):
    def assign(name):
        with editing(Path("class.json")) as classroom:
            classroom.assign([name], Contexts.of([0.0]), "2")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assign, "abcd"))
    assert set(load_classroom(Path("class.json")).of_round("2")) == set("abcd")


def test_a_newer_or_damaged_state_is_refused(cli, taught):
    saved = state()
    Path("class.json").write_text(json.dumps({"added": 1} | json.loads(saved) | {"version": 3}))
    assert "is in format 3" in cli(*ASSIGN)[1]
    Path("class.json").write_bytes(saved[:200])
    assert "is damaged" in cli(*ASSIGN)[1]


@pytest.mark.parametrize("target", ["class.json", "roster.csv"])
def test_output_never_replaces_an_input(cli, taught, target):
    assert "is one of the inputs" in cli(*ASSIGN[:-1], target)[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--floor", "0"), "floor must be above 0"),
        (("--policy", "kg"), "horizon"),
        (("--contexts", "age"), "no column"),
    ],
)
def test_a_class_that_cannot_work_is_not_started(cli, taught, options, message):
    Path("class.json").unlink()
    assert message in cli(*START, *options)[1]
    assert not Path("class.json").exists()


def test_the_log_is_evaluated_with_an_interval_and_an_effective_sample_size(cli, taught):
    code, output = cli("bandit", "evaluate", "class.json")
    assert code == 0
    assert "95% interval" in output
    assert "effective sample size" in output
    assert "Better than random" in output
    cli("bandit", "log", "class.json", "-o", "log.csv")
    assert "probability: probability" in cli("init", ".", "--preset", "bandit", "--answers", "log.csv")[1]
    assert cli("run", "--set", "bandit.policies=[default]", "--set", "bandit.replay=false")[0] == 0
    report = json.loads(Path("outputs/bandit.json").read_text())
    assert (report["probabilities"], report["better_than_random"]) == ("logged", ["default"])


def test_a_new_category_counts_as_average_and_is_reported(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("roster.csv").write_text("student,set\na,Lower\nb,Upper\n")
    cli(*START, "--contexts", "set")
    Path("roster.csv").write_text("student,set\na,LOWER\nb,upper\nc,Middle\n")
    assert "new category for 1 of" in cli(*ASSIGN)[1]
    assert [each.context for each in load_classroom(Path("class.json")).decisions] == [[-1], [1], [0]]
