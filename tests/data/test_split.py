import numpy as np
import polars as pl
import pytest

from pipeline.data.split import HOLDOUT, TRAIN, TUNE, load_split, split_log
from pipeline.errors import UserError
from pipeline.planning import run_project

CLASS = pl.DataFrame({"student": np.repeat(np.arange(30), 20), "time": np.tile(np.arange(20.0) // 3, 30)})


def split(by, answers=CLASS, seed=0, forecast=False):
    return answers.hstack(split_log(answers, by, tune=0.1, holdout=0.1, seed=seed, forecast=forecast))


@pytest.mark.parametrize("by", ["row", "student"])
def test_shares_are_exact_and_seeded(by):
    rows = split(by)
    assert np.bincount(rows["role"]).tolist() == [480, 60, 60]
    assert rows.equals(split(by))
    assert not rows["role"].equals(split(by, seed=1)["role"])


def test_students_are_kept_together():
    assert split("student").n_unique(["student", "role", "draw"]) == 30
    assert split("time", forecast=True).n_unique(["student", "draw"]) == 30
    assert split("time")["draw"].n_unique() == 600


def test_draws_are_uniform_within_each_role():
    rows = split("row", pl.DataFrame({"student": np.arange(50_000)}))
    for role in (TRAIN, TUNE, HOLDOUT):
        draws = rows.filter(role=role)["draw"]
        assert np.histogram(draws, 4, (0, 1))[0] / len(draws) == pytest.approx([0.25] * 4, abs=0.03)


@pytest.mark.parametrize("times", [CLASS["time"], [1.0] * 598 + [2.0, 3.0], [1.0, 2.0] + [3.0] * 598])
def test_later_times_are_held_out_and_ties_never_straddle(times):
    spans = split("time", CLASS.with_columns(time=pl.Series(times))).unique(["time", "role"]).sort("time")
    assert spans["time"].is_unique().all()
    assert spans["role"].is_sorted()
    assert set(spans["role"]) == {TRAIN, TUNE, HOLDOUT}


def test_too_small_a_log_is_refused():
    with pytest.raises(UserError, match="2 students: too few"):
        split("student", CLASS.head(40))
    with pytest.raises(UserError, match="three different times"):
        split("time", CLASS.head(6))


@pytest.fixture
def project(write):
    def project(protocol, block, flip=0):
        write("student,question,correct\n" + "".join(f"{n % 30},{n // 30},{(n + flip) % 2}\n" for n in range(600)))
        return write(
            f"version: 1\nprotocol: {protocol}\ndata: {{answers: table.csv}}\nsplit: {block}\nstages: {{}}\n", "s.yaml"
        )

    return project


def test_the_split_ignores_labels_and_fold_settings(project):
    first = load_split(run_project(project("completion", "{seed: 0}"), quiet=True).artifacts["split"])
    assert not run_project(project("completion", "{folds: 3, max_rows: 50, blocks: 4}"), quiet=True).ran
    assert load_split(run_project(project("completion", "{seed: 0}", flip=1), quiet=True).artifacts["split"]).equals(
        first
    )


@pytest.mark.parametrize(
    ("protocol", "by", "message"), [("forecast", "row", "later answers"), ("completion", "time", "no time")]
)
def test_splits_that_cannot_work_are_refused(project, cli, protocol, by, message):
    code, output = cli("run", project(protocol, f"{{by: {by}}}"))
    assert code == 1
    assert message in output
