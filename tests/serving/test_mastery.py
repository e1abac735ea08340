import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.special import expit, logit

import pipeline
from pipeline.errors import UserError
from pipeline.latent.tracking import column

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.errors.DataWarning")
UP, DOWN = [0] * 10 + [1] * 10, [1] * 10 + [0] * 10


def rising_and_falling(model, world):
    history = pl.concat([world.history("up", UP), world.history("down", DOWN)])
    table = model.mastery(["up", "down"], history).filter(subject_id="s0")
    return history, *(table.filter(student=name).row(0, named=True) for name in ("up", "down"))


def test_a_student_who_has_learned_stands_well_above_one_who_has_declined(model, world):
    history, up, down = rising_and_falling(model, world)
    assert up["mastery"] - down["mastery"] > 0.3
    assert up["trend"] > 0.3 > -0.3 > down["trend"]
    questions = history.select("item_id", "skill_id").unique()
    for row in (up, down):
        predicted = model.predict(questions.with_columns(user_id=pl.lit(row["student"])), history)["p_correct"]
        assert row["mastery"] == pytest.approx(predicted.mean(), abs=0.1)


def test_it_follows_learning_under_completion_too(fit, log, world):
    _, up, down = rising_and_falling(fit(log, protocol="completion"), world)
    assert up["mastery"] - down["mastery"] > 0.3


def test_the_state_is_the_one_that_predictions_start_from(model):
    from dataclasses import replace

    from pipeline.latent.tracking import Tracker
    from pipeline.training.known import PLACE

    trained, book = replace(model.trained, columns=None), model.gradebook
    rows = trained.answers.filter(pl.col("student") < 5)
    ((wanted, features),) = trained.features(rows.drop("step"), [], trained.reader.catalog)
    tracker = Tracker.of(trained.log, book.items, book.constants)
    terms = tracker.terms(rows, trained.reader.catalog)
    found = terms.logit(tracker.shifts(rows, terms))[wanted[PLACE].to_numpy()]
    np.testing.assert_allclose(found, features["ability_logit"], atol=1e-4)


def test_a_subject_is_the_mean_of_its_questions_asked_one_by_one(model):
    from dataclasses import replace

    from pipeline.latent.mastery import memberships

    mastery = replace(model.gradebook.mastery, readout=np.array([1.0, 1, 1, 0]))
    answers, tracker, mix = model.trained.answers.filter(student=3), mastery.tracker, mastery.mix
    rows = pl.concat([answers, mix.with_columns(student=3, step=len(answers))], how="diagonal_relaxed")
    terms = tracker.terms(rows, mastery.catalog)
    chances = expit(terms.logit(tracker.shifts(rows, terms)))[len(answers) :]
    weights = memberships(mix, mastery.catalog).toarray().T * column(mix, "asked")
    moments = pl.DataFrame({"student": 3, "step": len(answers), "subject": range(len(weights))})
    np.testing.assert_allclose(
        mastery.at(answers, moments)["mastery"], weights @ chances / weights.sum(axis=1), atol=0.03
    )


def test_it_rolls_up_the_tree(model, world):
    history = pl.concat(
        [world.history("a", [1] * 10), world.history("a", [0] * 10, subject=1).with_columns(pl.col("timestamp") + 30)]
    )
    table = model.mastery(["a"], history)
    assert table.columns == ["student", "subject_id", "subject", "answers", "mastery", "low", "high", "trend", "faded"]
    assert dict(table.select("subject", "answers").iter_rows()) == {
        "Adding": 10, "Halves": 10, "Number": 20, "Angles": 0, "Shape": 0, "All subjects": 20
    }  # fmt: skip
    level = dict(table.select("subject", "mastery").iter_rows())
    assert level["Halves"] < level["Number"] < level["Adding"]


def test_what_is_not_practised_fades(model, world):
    history = world.history("a", [1] * 12)
    fresh, stale = (model.mastery(["a"], history, at=at).filter(subject="Adding") for at in (None, date(2024, 6, 1)))
    assert fresh["faded"].item() < 0.01
    assert fresh["mastery"].item() - stale["mastery"].item() == pytest.approx(stale["faded"].item(), abs=1e-6)
    assert stale["faded"].item() > 0.02
    assert model.mastery(["a"], history, at=date(2020, 1, 1))["answers"].max() == 0


def test_a_student_is_the_same_alone_and_with_stored_answers_given_again(model, log):
    everyone = model.mastery().filter(student="s7")
    assert_frame_equal(model.mastery(["s7"]).filter(pl.col("answers") > 0), everyone)
    assert_frame_equal(
        model.mastery(["s7"], log.filter(user_id="s7").head(5)).filter(pl.col("answers") > 0), everyone, abs_tol=0.02
    )
    assert model.mastery([]).is_empty()
    assert_frame_equal(model.mastery(np.int64(3)), model.mastery(["3"]))


def test_new_questions_and_subjects_count(model):
    history = pl.DataFrame({"user_id": "a", "item_id": range(900, 910), "skill_id": "fresh", "correct": 1})
    table = model.mastery(["a"], history.with_columns(timestamp=1_800_000_000 + pl.col("item_id")))
    assert table.filter(subject="fresh").select("answers", pl.col("mastery") > 0.75).row(0) == (10, True)


@pytest.mark.parametrize(("ordered", "slope"), [(True, 0), (True, 2), (False, 0)])
def test_intervals_cover_the_truth(world, ordered, slope):
    from pipeline.data.inspection import read_answers
    from pipeline.serving.gradebook import Gradebook
    from pipeline.serving.mastery import named, standings

    log = world.log(students=240, each=40, slope=slope)
    built, _ = read_answers(log.drop("ability", *["timestamp"] * (not ordered)), protocol="completion")
    cohort = Gradebook(built.log.answers, built.reader).cohort(None)
    final = dict(log.group_by("user_id").agg(pl.col("ability").last()).iter_rows())
    table = named(standings(cohort, every_subject=False), cohort.catalog).drop_nulls("subject_id")
    questions = {
        f"s{subject}": world.easiness[[n for n in range(0, 90, 2) if n % 3 == subject]] for subject in range(3)
    }
    truth = np.array([expit(final[student] + questions[subject]).mean() for student, subject, *_ in table.iter_rows()])
    assert 0.85 < np.mean((table["low"].to_numpy() <= truth) & (truth <= table["high"].to_numpy())) < 0.96
    assert table["trend"].has_nulls() != ordered


def test_the_interval_reaches_the_way_that_a_student_is_going(model, world):
    mastery = model.gradebook.mastery
    history = pl.concat([world.history("down", DOWN), world.history("up", UP)])
    cohort = model.gradebook.cohort(["down", "up"], history)
    terms = mastery.tracker.terms(cohort.answers, cohort.catalog)
    rows = cohort.answers.with_columns(p=expit(terms.logit(mastery.tracker.shifts(cohort.answers, terms))))
    lags = mastery.tracker.peek(cohort.answers, terms, cohort.answers, terms).lag
    for (student, step), found in zip(rows.select("student", "step").iter_rows(), lags, strict=True):
        t, y, p = rows.filter(pl.col("step") < step, student=student).select("step", "correct", "p").to_numpy().T
        if step < 2:
            assert found == 0
            continue
        slope = t @ (p * (1 - p))
        noise = t**2 @ (p * (1 - p)) / slope**2
        assert found == pytest.approx(t @ (y - p) / slope * 0.15 / (0.15 + noise), abs=1e-5)
    _, up, down = rising_and_falling(model, world)
    reach = [logit(row["high"]) + logit(row["low"]) - 2 * logit(row["mastery"]) for row in (up, down)]
    assert reach[0] > 0.3 > -0.3 > reach[1]


def test_a_subject_goes_stale_with_the_answers_given_elsewhere(model, world):
    history = pl.concat([world.history("a", [1] * 5), world.history("a", [1] * 20, subject=1, day=1)])
    cohort = model.gradebook.cohort(["a"], history)
    codes = [cohort.catalog.ids["subject"].index_of(name) for name in ("s0", "s1", "s2", "number", "s0")]
    moments = pl.DataFrame({"student": cohort.students[0], "subject": codes, "step": [25, 25, 25, 25, 0]})
    np.testing.assert_allclose(cohort.model._staleness(cohort.answers, moments), [1 - np.exp(-1), 0, 1, 0, 1])


def test_a_project_with_no_model_gives_mastery(cli, log, tmp_path):
    log.write_csv(tmp_path / "log.csv")
    assert cli("init", tmp_path, "--answers", tmp_path / "log.csv", "--preset", "quality")[0] == 0
    code, output = cli("mastery", tmp_path / "stages.yaml", "-o", tmp_path / "mastery.csv")
    assert code == 0, output
    assert pl.read_csv(tmp_path / "mastery.csv").filter(subject="All subjects")["answers"].sum() == len(log)


def test_the_page_is_written_on_request_and_keeps_names_as_text(cli, trained, world, log, tmp_path):
    name, page = "<script>alert(1)</script>", tmp_path / "class.html"
    world.history(name, DOWN).write_csv(tmp_path / "history.csv")
    assert cli("mastery", trained, "--history", tmp_path / "history.csv", "--page", page)[0] == 0
    practised = len(log.group_by("user_id", "skill_id").len().filter(pl.col("len") >= 5))
    text = page.read_text(encoding="utf-8")
    assert "<script" not in text
    assert "&lt;script&gt;" in re.search("Falling most.*", text)[0]
    assert (text.count("<section"), text.count("<svg")) == (81, 81 + practised + 1)
    assert not list((trained / "outputs").glob("mastery*"))


@pytest.mark.parametrize("command", ["mastery", "recommend"])
def test_a_misspelt_student_is_pointed_out(cli, trained, command):
    code, output = cli(command, trained, "--student", "S1", "--student", "s2")
    assert code == 0 and "'S1' is not 's1'" in output and "Students with no answers: 1, such as 'S1'" in output


def test_bad_requests_are_refused(cli, trained, model, unordered, monkeypatch, tmp_path):
    monkeypatch.setattr("pipeline.serving.mastery_page.MOST_STUDENTS", 10)
    for arguments, message in [
        (("--page", tmp_path / "all.html"), "at most 10 students"),
        (("--page", trained / "log.csv"), "read by"),
        (("--group", "9B"), "no class '9B'"),
    ]:
        code, output = cli("mastery", trained, *arguments)
        assert code == 1 and message in output
    with pytest.raises(UserError, match="result"):
        model.mastery(["a"], {"user_id": ["a"], "item_id": [2], "timestamp": [1_800_000_000]})
    with pytest.raises(UserError, match="no dates"):
        unordered.mastery(at=date(2024, 1, 1))


def test_recommendations_favour_the_weak_subject_without_repeats(model, world):
    parts = [world.history("a", [int(subject != 1)] * 6, subject) for subject in range(3)]
    history = pl.concat(part.with_columns(pl.col("timestamp") + shift) for shift, part in enumerate(parts))
    picks = model.recommend(["a"], 4, history, chance=0.6)
    assert picks["rank"].to_list() == [1, 2, 3, 4]
    assert picks.select("subject", pl.col("reason").str.starts_with("a weak subject")).row(0) == ("Halves", True)
    assert len(set(picks["question"]) - set(history["item_id"].cast(pl.String))) == 4
    predicted = model.predict({"user_id": picks["student"], "item_id": picks["question"]}, history)
    np.testing.assert_allclose(picks["p_correct"], predicted["p_correct"], atol=1e-6)


@pytest.mark.parametrize("count", [1, 7, 40])
def test_the_shortlist_is_that_of_a_full_sort(count):
    from pipeline.serving.recommending import _highest

    score = np.random.default_rng(0).choice([-np.inf, 0.1, 0.2, 0.3], (9, 12))
    ranked = [(row, at) for row in range(9) for at in np.argsort(-score[row], kind="stable")[:count]]
    assert list(zip(*_highest(score, count), strict=True)) == [cell for cell in ranked if np.isfinite(score[cell])]


def test_the_chance_of_success_can_be_set(model):
    hard, easy = (model.recommend(None, 3, chance=chance)["p_correct"].median() for chance in (0.4, 0.8))
    assert hard == pytest.approx(0.4, abs=0.08)
    assert easy == pytest.approx(0.8, abs=0.12)
    with pytest.raises(UserError, match="between 0 and 1"):
        model.recommend(["s1"], chance=70)
    with pytest.raises(UserError, match="whole number"):
        model.recommend(["s1"], 2.5)


def test_a_student_can_run_out_of_questions(cli, trained, tmp_path):
    code, output = cli("recommend", trained, "--student", "s1", "-n", 30, "-o", tmp_path / "next.csv")
    assert code == 0 and "fewer than 30 questions left: 1" in output
    assert len(pl.read_csv(tmp_path / "next.csv")) == 20
    assert len(pipeline.load(trained).recommend(["s1"], 30, repeats=True)) == 30
