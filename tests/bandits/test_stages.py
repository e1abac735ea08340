import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from pipeline.bandits.logs import LogColumns, read_trial
from pipeline.errors import UserError
from pipeline.planning import run_project

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ("--set", "bandit.shuffles=20", "--set", "bandit.resamples=20")


def trial_table(students=120):
    rng = np.random.default_rng(0)
    pretest, video = rng.normal(50, 10, students).round(), rng.random(students) < 0.5
    return pl.DataFrame(
        {
            "user_id": [f"s{at}" for at in range(students)],
            "pretest": pretest,
            "school": rng.choice(["north", "south", "west"], students),
            "arm": np.where(video, "<b>video</b>", "text"),
            "outcome_1": (rng.random(students) < np.where(video, 0.9, 0.2)).astype(int),
            "outcome_2": (rng.random(students) < np.where(video, 0.9, 0.2)).astype(int),
        }
    )


def project(folder, table, log, rest=""):
    table.write_csv(folder / "log.csv")
    path = folder / "stages.yaml"
    path.write_text(
        "version: 1\nprotocol: completion\nstages:\n"
        f"  log: {{kind: bandit_log, path: log.csv, action: arm, outcomes: [outcome_1, outcome_2], {log}}}\n"
        f"  bandit: {{policies: [default], shuffles: 20, resamples: 20}}\n{rest}"
    )
    return path


def report(folder):
    return json.loads((folder / "outputs" / "bandit.json").read_text(), parse_constant=pytest.fail)


def read(folder, table, **settings):
    table.write_csv(folder / "log.csv")
    usual = {"action": "arm", "outcomes": ["outcome_1", "outcome_2"], "probability": "uniform"}
    return read_trial(folder / "log.csv", LogColumns(**usual | settings))


def test_the_preset_without_data_reports_regret_and_caches_each_policy(cli, tmp_path):
    assert cli("init", tmp_path, "--preset", "bandit")[0] == 0
    quick = [*QUICK[1::2], "class.classes=20"]
    run_project(tmp_path / "stages.yaml", quick, quiet=True)
    found = report(tmp_path)
    assert (found["simulated"], found["world"], found["students"]) == (True, "related", 57)
    assert set(found["regret"]) == {"random", "a_club", "cpt", "u_cpt", "kg", "default"}
    assert min(found["regret"], key=found["regret"].get) == "default"
    page = (tmp_path / "outputs" / "bandit.html").read_text()
    assert page.count("<svg") == 3
    assert "not public" in page
    again = run_project(tmp_path / "stages.yaml", [*quick, "bandit.policies.cpt.variance=2"], quiet=True)
    ran = [task["name"] for stage in again.stages for task in stage["tasks"] if task["status"] == "ran"]
    assert ran == ["bandit/cpt", "bandit"]


def test_a_log_with_no_probabilities_is_refused(cli, tmp_path):
    code, output = cli("run", project(tmp_path, trial_table(), "contexts: [pretest]"))
    assert code == 1
    assert "stages.yaml:4" in output
    assert "Say how actions were assigned" in output


def test_estimated_probabilities_are_labelled_and_not_replayed(cli, tmp_path):
    path = project(tmp_path, trial_table(), "estimate_within: [school]")
    code, output = cli("run", path)
    found = report(tmp_path)
    assert (code, found["probabilities"], found["policies"]["default"]["replay"]) == (0, "estimated", None)
    assert "ESTIMATED" in output
    assert "effective sample size" in output
    assert found["better_than_random"] == ["default"]
    page = (tmp_path / "outputs" / "bandit.html").read_text()
    assert "ESTIMATED" in page
    assert "<b>" not in page
    assert (
        "Replay needs a log whose actions were uniformly random" in cli("run", path, "--set", "bandit.replay=true")[1]
    )


def test_init_recognises_a_trials_log(cli, tmp_path):
    trial_table().write_csv(tmp_path / "log.csv")
    code, output = cli("init", tmp_path, "--preset", "bandit", "--answers", tmp_path / "log.csv")
    assert code == 0
    assert "contexts: [pretest]" in output
    assert "balance: [school]" in output
    assert cli("run", tmp_path / "stages.yaml", "--set", "bandit.policies=[kg]")[0] == 0
    assert report(tmp_path)["probabilities"] == "estimated"


@pytest.mark.parametrize("model", ["sparfa", "rasch", "irt"])
def test_contexts_come_from_the_first_assessment(cli, tmp_path, model):
    rng, table = np.random.default_rng(0), trial_table()
    student, question = np.indices((110, 12)).reshape(2, -1)
    correct = rng.normal(0, 5, len(student)) < table["pretest"].to_numpy()[student] - 50
    first = pl.DataFrame({"user_id": table["user_id"][student], "item_id": question, "correct": correct})
    first.write_csv(tmp_path / "first.csv")
    rest = f"  known: {{kind: bandit_contexts, model: {model}, concepts: 2}}\ndata: {{answers: first.csv}}\n"
    run = run_project(project(tmp_path, table, "probability: uniform, needs: [known]", rest), quiet=True)
    assert "10 students took no first assessment" in " ".join(report(tmp_path)["notes"])
    mean, covariance = (np.load(run.artifacts["log"] / f"{name}.npy") for name in ("mean", "covariance"))
    assert np.corrcoef(mean[:110, 0], table["pretest"][:110])[0, 1] > 0.75
    assert 0 < covariance[:110, 0, 0].mean() < 0.7
    assert_allclose(covariance[110:, 0, 0], 1)
    assert len(pl.read_csv(tmp_path / "outputs" / "known.csv")) == 110


@pytest.mark.parametrize("name", ["hints", "star"])
def test_examples_run_on_a_table_with_their_headers(cli, tmp_path, name):
    path = shutil.copy(EXAMPLES / name / "stages.yaml", tmp_path)
    rng = np.random.default_rng(0)
    prior = [word for word in Path(path).read_text().split() if word.startswith("student_prior")]
    numbers = {header: rng.random(40) for header in [*prior, "mathk", "birth"]}
    flags = ["video", "completion", "stark", "schoolidk", "gender", "lunchk", "schoolk"]
    table = pl.DataFrame({"user_id": range(40), **numbers, **{header: rng.random(40) < 0.5 for header in flags}})
    table.write_csv(tmp_path / "data.csv")
    assert cli("run", path, "--set", "log.path=data.csv", *QUICK)[0] == 0
    assert len(report(tmp_path)["policies"]) == 6


def test_columns_are_scaled_so_that_units_do_not_matter(tmp_path):
    table = trial_table().with_columns(big=pl.col("pretest") * 1e6 + 3, same=1)
    table[0, "pretest"] = table[0, "big"] = None
    trial, notes = read(tmp_path, table, contexts=["pretest", "big", "school", "same"])
    mean = trial.contexts.mean
    assert mean.shape == (120, 5)
    assert_allclose(mean[:, 0], mean[:, 1], atol=1e-9)
    assert_allclose([mean[1:, 0].mean(), mean[1:, 0].std(), mean[0, 0]], [0, 1, 0], atol=1e-9)
    assert trial.contexts.covariance[:2, 0, 0].tolist() == [1, 0]
    assert notes[0] == "These contexts do not vary and were left out: same."
    assert notes[1].startswith("'pretest' is empty or a new category for 1 of")


def test_unusable_rows_are_counted_and_credit_covers_the_answers_given(tmp_path):
    rows = [("a", "none", 1, 0), ("b", "Hint", 1, None), ("c", "\uff48int.", 0, 1), ("d", "None", 0, 0)]
    rows += [("a", "hint", 1, 1), ("e", None, 1, 1), ("f", "hint", None, None)]
    table = pl.DataFrame(rows, ["student", "arm", "outcome_1", "outcome_2"], orient="row")
    trial, notes = read(tmp_path, table, credit={"outcome_1": 3})
    assert trial.actions == ("Hint", "none")
    assert trial.reward.tolist() == pytest.approx([0.75, 1, 0.25, 0, 1, np.nan], nan_ok=True)
    assert trial.student.tolist() == [0, 1, 2, 3, 0, 4]
    assert notes == ["Left out 1 rows without an action."]


@pytest.mark.parametrize(
    ("column", "value", "settings", "message"),
    [
        ("outcome_1", "7", {}, "line 5.*set `scale`"),
        ("pretest", "4o", {"contexts": ["pretest"]}, "line 5.*'4o' is not a number"),
        ("pretest", "50", {"contexts": ["user_id"]}, "at most 20 categories"),
        ("p", "0", {"probability": "p"}, "line 5.*not a probability"),
        ("p", "", {"probability": "p"}, "line 5.*not a probability"),
    ],
)
def test_bad_cells_are_located(tmp_path, column, value, settings, message):
    table = trial_table().with_columns(p=0.5).cast(pl.String)
    table[3, column] = value
    with pytest.raises(UserError, match=message):
        read(tmp_path, table, **settings)


def test_an_outcome_cannot_be_a_context(cli, tmp_path):
    output = cli("run", project(tmp_path, trial_table(), "probability: uniform, contexts: [Outcome 1]"))[1]
    assert "not known beforehand" in output
