import numpy as np
import polars as pl
import pytest

from pipeline.data.catalog import Catalog
from pipeline.data.log import Log
from pipeline.data.split import HOLDOUT, TRAIN, TUNE, SplitSettings, deal_folds, load_split, split_log
from pipeline.errors import UserError
from pipeline.planning import run_project


def coin_flips(students, questions, seed=0):
    return pl.DataFrame(
        {
            "student": np.repeat(np.arange(students), questions),
            "question": np.tile(np.arange(questions), students),
            "correct": np.random.default_rng(seed).integers(2, size=students * questions, dtype=np.int8),
        }
    )


def log_of(answers):
    """Ids are coded by rank, as the reader codes them. `answers` is sorted by student."""
    names = ("student", "question")
    ids = {name: answers[name].unique().sort().cast(pl.String) for name in names}
    coded = answers.with_columns((pl.col(names).rank("dense") - 1).cast(pl.Int32))
    nothing = np.empty(0, np.int32)
    return Log(coded, Catalog(ids, nothing, nothing, nothing, nothing, pl.Series([], dtype=pl.String), False))


CLASS = coin_flips(30, 20).with_columns(time=pl.col("question") // 3 * 1.0)


def split(by, answers=CLASS, forecast=False, held_out=None, **settings):
    protocol = "forecast" if forecast else "completion"
    return answers.hstack(split_log(log_of(answers), SplitSettings(by=by, **settings), protocol, held_out).frame)


@pytest.mark.parametrize("students", [3, 4, 7, 12, 30, 100])
def test_small_logs_get_parts_of_a_sensible_size(students):
    aim = max(1, round(students / 10))
    for seed in range(20):
        train, *held = np.bincount(split("student", coin_flips(students, 1), seed=seed)["role"])
        assert train >= students / 3
        assert all(aim / 1.5 <= size <= aim * 1.5 for size in held)


@pytest.mark.parametrize("by", ["row", "student", "question"])
def test_roles_and_draws_survive_added_data(by):
    grown = coin_flips(400, 400)
    before = split(by, grown.filter(pl.col("student") % 4 > 0, pl.col("question") % 4 > 0))
    after = split(by, grown).join(before, on=["student", "question"], how="semi", maintain_order="left")
    assert after.select("role", "draw").equals(before.select("role", "draw"))
    assert not after["role"].equals(split(by, before.select(grown.columns), seed=1)["role"])


def test_whole_questions_are_held_out():
    rows = split("question")
    assert rows.n_unique(["question", "role"]) == 20
    assert set(rows["role"]) == {TRAIN, TUNE, HOLDOUT}


@pytest.mark.parametrize(("by", "units"), [("student", 30), ("question", 20), ("row", 600)])
def test_each_fold_can_be_held_out_in_turn(by, units):
    fold = deal_folds(log_of(CLASS), SplitSettings(by=by), "completion", 5)
    rows = split(by, held_out=fold == 2).with_row_index("row").with_columns(fold=fold)
    assert np.bincount(fold).tolist() == [120] * 5
    assert rows.n_unique([by, "fold", "role"]) == units
    assert ((rows["role"] == HOLDOUT) == (rows["fold"] == 2)).all()
    assert 0 < (rows["role"] == TUNE).sum() < 80


def test_students_are_kept_together():
    assert split("student").n_unique(["student", "role", "draw"]) == 30
    assert split("time", forecast=True).n_unique(["student", "draw"]) == 30
    assert split("time")["draw"].n_unique() == 600


def test_draws_are_uniform_within_each_role():
    rows = split("row", coin_flips(2500, 20))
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
