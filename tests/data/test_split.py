from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from pipeline.data.catalog import Catalog
from pipeline.data.copies import copied_from, copied_note
from pipeline.data.log import Log
from pipeline.data.pasted import pasted_rows
from pipeline.data.split import HOLDOUT, SPARE, TRAIN, TUNE, SplitSettings, deal_folds, load_split, split_log
from pipeline.errors import UserError
from pipeline.files import read_json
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
    catalog = Catalog(ids, nothing, nothing, nothing, nothing, pl.Series([], dtype=pl.String), False)
    return Log(coded, replace(catalog, signals=("taken",) * ("taken" in answers)))


CLASS = coin_flips(30, 20).with_columns(time=pl.col("question") // 3 * 1.0)


def split(by, answers=CLASS, forecast=False, hold_out=True, **settings):
    protocol = "forecast" if forecast else "completion"
    return answers.hstack(
        split_log(log_of(answers), SplitSettings(by=by, **settings), protocol, hold_out=hold_out).frame
    )


@pytest.mark.parametrize("students", [3, 4, 7, 12, 30, 100])
def test_small_logs_get_parts_of_a_sensible_size(students):
    aim = max(1, round(students / 10))
    for seed in range(20):
        train, *held = np.bincount(split("student", coin_flips(students, 1), seed=seed)["role"])
        assert train >= students / 3
        assert all(max(aim / 1.5, min(aim, 5)) <= size <= aim * 2 for size in held)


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
def test_cross_validation_deals_folds_and_tunes_with_no_holdout(by, units):
    fold = deal_folds(log_of(CLASS), SplitSettings(by=by), "completion", 5)
    rows = split(by, hold_out=False).with_row_index("row").with_columns(fold=fold)
    assert np.bincount(fold).tolist() == [120] * 5
    assert rows.n_unique([by, "fold", "role"]) == units
    assert set(rows["role"]) == {TRAIN, TUNE}
    assert rows["role"].eq(TUNE).equals(split(by)["role"].eq(TUNE))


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


def rasch(students, questions, each=None, mean=0.5, seed=0):
    """Each student answers `each` of the questions, in an order of their own."""
    random, each = np.random.default_rng(seed), each or questions
    student, question = (
        np.arange(students).repeat(each),
        random.random((students, questions)).argsort()[:, :each].ravel(),
    )
    chance = expit(random.normal(mean, 1, students)[student] + random.normal(0, 1, questions)[question])
    correct = (random.random(len(student)) < chance).astype(np.int8)
    return pl.DataFrame({"student": student, "question": question, "correct": correct})


def with_copies(answers, students, share=1.0):
    """The first few students again, shuffled, under ids that are 10,000 higher."""
    copies = answers.filter(pl.col("student") < students).sample(fraction=share, shuffle=True, seed=students)
    return by_student(answers, copies.with_columns(pl.col("student") + 10_000))


def by_student(*parts):
    return pl.concat(parts).sort("student", maintain_order=True)


def copies_in(answers):
    """The pairs of ids that the split takes for one student."""
    units = split("student", answers).group_by("unit").agg(pl.col("student").unique().sort())
    return sorted(tuple(ids) for ids in units["student"] if len(ids) > 1)


def repeated(answers, share, same, seed=0):
    """A share of the answers again, each with the same result by that chance, and otherwise with a new coin flip."""
    again, random = answers.sample(fraction=share, seed=seed), np.random.default_rng(seed + 1)
    kept, fresh = random.random(len(again)) < same, random.integers(2, size=len(again), dtype=np.int8)
    return by_student(answers, again.with_columns(correct=np.where(kept, again["correct"], fresh)))


@pytest.mark.parametrize(
    ("answers", "copies", "share"),
    [
        (lambda: coin_flips(100, 20), 100, 1.0),
        (lambda: coin_flips(300, 60), 1, 1.0),
        (lambda: coin_flips(300, 200), 10, 0.3),
        (lambda: rasch(500, 2000, each=200), 10, 0.6),
        (lambda: repeated(coin_flips(200, 100), 0.5, same=0), 10, 1.0),
    ],
)
def test_copies_are_found_whole_or_in_part(answers, copies, share):
    found = set(copies_in(with_copies(answers(), copies, share)))
    planted = {(student, student + 10_000) for student in range(copies)}
    assert len(found & planted) >= 0.95 * copies
    assert len(found - planted) <= 0.02 * copies


def test_copies_of_copies_and_copies_with_a_few_changes_are_found():
    answers = with_copies(coin_flips(50, 200), 2)
    third = answers.filter(student=0).with_columns(
        pl.col("student") + 20_000, pl.col("correct") ^ (pl.col("question") < 3).cast(pl.Int8)
    )
    assert copies_in(by_student(answers, third)) == [(0, 10_000, 20_000), (1, 10_001)]


def test_response_times_give_away_copies_too_short_for_their_results_to():
    answers = rasch(300, 400, each=5)
    timed = answers.with_columns(taken=np.random.default_rng(0).integers(60_000, size=len(answers)))
    assert copies_in(with_copies(answers, 4)) == []
    assert copies_in(with_copies(timed, 4)) == [(student, student + 10_000) for student in range(4)]
    whole = log_of(with_copies(timed, 4))
    stored, scored = (whole.answers.filter(side) for side in (pl.col("student") < 300, pl.col("student") >= 298))
    assert copied_from(log_of(stored), scored).rows() == [(300 + student, student) for student in range(4)]


def test_a_signal_that_follows_from_the_question_gives_away_nothing():
    pupils = coin_flips(300, 4).with_columns(question=pl.col("student") // 3 * 4 + pl.col("question"))
    assert copies_in(pupils.with_columns(taken=pl.col("question") * 7)) == []


def gave_up(answers):
    return answers.with_columns(
        correct=pl.when(pl.col("student") < 20).then(pl.col("question") < 40).otherwise("correct")
    )


def guessed(answers):
    option = np.where(answers["student"] < 3, 0, np.random.default_rng(0).integers(4, size=len(answers)))
    key = np.random.default_rng(1).integers(4, size=200)[answers["question"]]
    return answers.with_columns(option=option, correct=(option == key).astype(np.int8))


@pytest.mark.parametrize(
    "answers",
    [
        lambda: rasch(30, 20),
        lambda: rasch(3000, 12),
        lambda: rasch(2000, 25),
        lambda: rasch(500, 100, mean=5),
        lambda: gave_up(coin_flips(200, 80)),
        lambda: coin_flips(60, 90).with_columns(correct=pl.col("student") % 3 == pl.col("question") % 3),
        lambda: guessed(coin_flips(100, 200)),
    ],
)
def test_students_who_are_only_alike_are_no_copies(answers):
    assert copies_in(answers()) == []


@pytest.mark.parametrize(
    ("by", "forecast"), [("row", False), ("student", False), ("student", True), ("time", False), ("time", True)]
)
def test_a_copied_answer_has_the_role_and_draw_of_its_original(by, forecast):
    answers = with_copies(coin_flips(60, 200), 10).filter(
        (pl.col("question") - 100).abs().lt(40) | (pl.col("question").lt(100) == pl.col("student").lt(10_000))
    )
    answers = answers.with_columns(time=pl.int_range(pl.len()).over("student") * 1.0)
    rows = split(by, answers, forecast).with_columns(original=pl.col("student") % 10_000)
    assert rows.n_unique(["original", "question", "role", "draw", "unit"]) == rows.n_unique(["original", "question"])
    assert rows["unit"].n_unique() == 60 and SPARE not in rows["role"]
    if forecast:
        assert rows.select(pl.col("role").diff().over("student").min()).item() >= 0


@pytest.mark.parametrize("by", ["row", "student"])
def test_the_smaller_of_two_copies_is_spare(by):
    answers = with_copies(coin_flips(60, 80), 3, 0.8).filter((pl.col("student") != 2) | (pl.col("question") < 55))
    assert set(split(by, answers).filter(role=SPARE)["student"]) == {2, 10_000, 10_001}


def test_folds_keep_copies_together():
    answers = with_copies(coin_flips(60, 80), 10)
    fold = deal_folds(log_of(answers), SplitSettings(), "completion", 5)
    assert answers.select(pl.col("student") % 10_000, "question", fold=fold).n_unique() == 60 * 80
    (copies, _) = split_log(log_of(answers), SplitSettings(), "completion").notes
    assert "10 ('10000' is '0', " in copies


@pytest.mark.parametrize(
    "answers",
    [
        lambda: repeated(coin_flips(100, 20), 1, same=1),
        lambda: repeated(coin_flips(100, 20), 0.05, same=1),
        lambda: by_student(*[repeated(coin_flips(100, 20), 0.5, same=0)] * 2),
        lambda: by_student(coin_flips(100, 40), coin_flips(50, 40)),
    ],
)
def test_rows_pasted_twice_stay_together(answers):
    assert split("row", answers()).n_unique(["student", "question", "role", "draw"]) == answers().n_unique(
        ["student", "question"]
    )


@pytest.mark.parametrize("same", [0, 0.6])
def test_real_repeat_attempts_stay_apart_unless_their_student_was_pasted(same):
    real = repeated(coin_flips(100, 60), 1, same)
    assert split("row", real)["draw"].n_unique() > 0.998 * len(real)
    assert not pasted_rows(real).any()
    mixed = by_student(real, real.filter(student=7))
    assert split("row", mixed).filter(student=7)["draw"].n_unique() == 60
    assert mixed.filter(~pasted_rows(mixed)).equals(real)


def test_scored_students_with_a_copy_in_training_are_named():
    whole = log_of(with_copies(coin_flips(50, 80), 2, 0.7))
    is_scored = pl.col("student") >= 45
    log, rows = log_of(whole.answers.filter(~is_scored)), whole.answers.filter(is_scored | (pl.col("student") == 9))
    [note] = copied_note(copied_from(log, rows), whole.catalog.ids["student"])
    assert note.endswith(": 2 ('10000' is '0', '10001' is '1').")
    assert copied_from(log, rows.drop("correct")).is_empty()


def test_coin_flips_that_are_copied_and_pasted_score_a_half(tmp_path, cli):
    pl.concat([with_copies(coin_flips(100, 40), 100)] * 2).write_csv(tmp_path / "answers.csv")
    cli("init", tmp_path, "--answers", tmp_path / "answers.csv", "--preset", "fast")
    code, output = cli("run", tmp_path / "stages.yaml")
    assert code == 0
    assert "copy another's" in output
    assert "pasted twice" in output
    assert read_json(tmp_path / "outputs/metrics.json")["chosen"]["correct"]["auc"] == pytest.approx(0.5, abs=0.09)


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
