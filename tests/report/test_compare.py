import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from pipeline.intervals import Resampler
from pipeline.report.comparison import Comparison, Difference, paired

CONFIG = """
version: 1
protocol: completion
data: {answers: log.csv}
split: {folds: 1, blocks: 2, holdout: 0.3}
stages:
  attributes: {ranks: [student]}
  meta: {models: [linear]}
  stack: {needs: [meta], models: []}
"""
USEFUL = ("--set", "attributes.ranks=[question]")


def write_log(folder, students):
    """A question's id gives its difficulty away. A student's id says nothing."""
    student, question = np.divmod(np.arange(2000), 20)
    correct = (np.random.default_rng(0).random(2000) < expit((question - 9) / 4)).astype(int)
    log = pl.DataFrame({"student": student, "question": question, "correct": correct})
    log.with_columns(pl.col("student") + students).write_csv(folder / "log.csv")


@pytest.fixture(scope="module")
def config(cli, tmp_path_factory):
    """Runs: 1 useless feature, 2 useful one, 3 other seed, 4 no metrics, 5 other students, 6 an idle setting."""
    folder = tmp_path_factory.mktemp("runs")
    path = folder / "stages.yaml"
    path.write_text(CONFIG)
    runs = [(), USEFUL, (*USEFUL, "--set", "split.seed=1"), ("split", "--set", "split.seed=2")]
    for number, options in enumerate([*runs, (), ("--set", "split.max_rows=99999")]):
        write_log(folder, students=0 if number < len(runs) else 1000)
        code, output = cli("run", path, *options)
        assert code == 0, output
    return path


def test_a_useful_feature_is_called_better(cli, config):
    code, output = cli("compare", config, 1, 2)
    assert code == 0
    assert "attributes.ranks: ['student'] -> ['question']" in output
    held_out = json.loads((config.parent / "outputs/runs/1/files/metrics/metrics.json").read_text())["rows"]["holdout"]
    assert f"the same {held_out} answers" in output
    assert "run 2 is better than run 1" in output
    assert "run 1 is worse than run 2" in cli("compare", config, 2, 1)[1]


def test_the_figures_are_those_of_each_run(cli, config):
    files = (config.parent / f"outputs/runs/{number}/files/metrics/metrics.json" for number in (1, 2))
    old, new = (json.loads(file.read_text())["chosen"]["correct"] for file in files)
    lines = cli("compare", config, 1, 2)[1].splitlines()
    for metric, name in {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}.items():
        *figures, low, _, high, reading = next(line for line in lines if name in line).partition(name)[2].split()
        assert list(map(float, figures)) == pytest.approx(
            [old[metric], new[metric], new[metric] - old[metric]], abs=6e-5
        )
        assert float(low) < new[metric] - old[metric] < float(high)
        assert reading == "better"


def test_another_split_pairs_only_shared_rows(cli, config):
    files = (config.parent / f"outputs/runs/{number}/files/metrics/holdout.parquet" for number in (2, 3))
    shared = set.intersection(*(set(pl.read_parquet(file).select("student", "question").rows()) for file in files))
    output = cli("compare", config, 2, 3)[1]
    assert f"Only those in both count: {len(shared)} answers" in output


@pytest.mark.parametrize(("students", "verdict"), [(40, "no clear difference"), (4, "an interval needs 5 students")])
def test_a_gain_that_rests_on_one_student_is_not_called_better(students, verdict):
    student = np.repeat(np.arange(students), 100)
    resampler, losses = Resampler.of(student), np.full(len(student), 0.6)
    loss = Difference("correct", "log_loss", resampler.mean(losses), resampler.mean(losses - 0.3 * (student == 0)))
    assert loss.change.value < 0
    assert verdict in Comparison((1, 2), [], [loss]).verdicts()[0]


def test_runs_with_no_shared_row_say_so(cli, config):
    code, output = cli("compare", config, 1, 5)
    assert code == 1
    assert "file 'answers' changed" in output
    assert "No row was held out by both runs" in output


@pytest.mark.parametrize("numbers", [(), (5,)])
def test_the_default_is_the_latest(cli, config, numbers):
    output = cli("compare", config, *numbers)[1]
    assert output.index("Run 5,") < output.index("Run 6,")
    assert "score exactly the same" in output


def test_the_record_is_listed(cli, config):
    lines = cli("compare", config, "--list")[1].splitlines()[2:]
    assert [line.split()[0] for line in lines] == list("123456")
    assert "split.seed: 0 -> 1" in lines[2]


@pytest.mark.parametrize(
    ("numbers", "message"),
    [((1, 9), "no run 9"), ((1, 4), "Run 4 did not score"), ((2, 2), "with itself"), ((1, 2, 3), "two run numbers")],
)
def test_bad_run_numbers_are_refused(cli, config, numbers, message):
    code, output = cli("compare", config, *numbers)
    assert code == 1
    assert message in output


def test_a_missing_or_damaged_record_is_explained(cli, config, tmp_path):
    copy, runs = tmp_path / "stages.yaml", config.parent / "outputs/runs"
    assert "There is no file" in cli("compare", copy)[1]
    copy.write_text(CONFIG)
    assert "No run is recorded" in cli("compare", copy)[1]
    shutil.copytree(runs / "1", tmp_path / "outputs/runs/1")
    assert "needs two runs" in cli("compare", copy)[1]
    shutil.copytree(runs / "2", tmp_path / "outputs/runs/2")
    (tmp_path / "outputs/runs/2/files/metrics/holdout.parquet").write_bytes(b"PAR1")
    assert "is damaged" in cli("compare", copy)[1]


def test_rows_of_different_logs_pair_by_identity_and_repeats_never_multiply():
    def rows(*values):
        return pl.DataFrame(values, ["student", "question", "step", "correct"], orient="row").with_row_index("at")

    twice, regraded = ("a", "q", 0, 1), ("b", "q", 0)
    before = rows(twice, twice, ("a", "q", 1, 1), (*regraded, 0), ("c", "r", 0, 1))
    after = rows(("0", "q", 0, 1), twice, twice, twice, ("a", "q", 2, 1), (*regraded, 1), ("c", "r", 0, 1))
    old, new = paired(before, after, same_data=False)
    assert (old["at"].to_list(), new["at"].to_list()) == ([0, 1, 4], [1, 2, 6])


def test_paired_rows_share_their_units():
    before = pl.DataFrame({"student": ["a", "b", "c"], "question": "q", "step": 0, "correct": 1})
    after = before.with_columns(unit=pl.Series([4, 7, 4]))
    for earlier in (before, before.with_columns(unit=pl.Series([0, 1, 2]))):
        assert [rows["unit"].to_list() for rows in paired(earlier, after, same_data=False)] == [[4, 7, 4]] * 2


def test_runs_on_a_log_that_grew_hold_out_the_same_students(cli, tmp_path):
    (tmp_path / "stages.yaml").write_text(CONFIG.replace("holdout: 0.3", "by: student"))
    write_log(tmp_path, students=0)
    whole = pl.read_csv(tmp_path / "log.csv")
    for log in (whole.filter(pl.col("student") % 20 > 0), whole):
        log.write_csv(tmp_path / "log.csv")
        assert cli("run", tmp_path / "stages.yaml", "metrics")[0] == 0
    before, after = (
        set(pl.read_parquet(tmp_path / f"outputs/runs/{number}/files/metrics/holdout.parquet")["student"])
        for number in (1, 2)
    )
    assert len(before) >= 7 and before <= after
