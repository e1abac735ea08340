"""The challenge's folder or zip, and the simulator that writes one."""

import shutil
import zipfile

import numpy as np
import polars as pl
import pytest

from pipeline.data.log import load_log
from pipeline.data.simulate import simulate
from pipeline.errors import UserError
from pipeline.planning import load_project, run_project
from pipeline.stages import data

YAML = "version: 1\nprotocol: completion\ndata: {}\nstages: {}\n"


def test_the_log_holds_what_was_simulated(build, decoded, eedi_folder, simulation):
    built = build(eedi_folder)
    got = decoded(built.log.answers, built.log.catalog).select(
        pl.col("student", "question", "correct", "option", "key", "group").cast(pl.Int64), "time", "confidence"
    )
    want = simulation.train.select(
        "UserId", "QuestionId", "IsCorrect", "AnswerValue", "CorrectAnswer", "GroupId",
        pl.col("DateAnswered").dt.epoch("s"), "Confidence",
    ).sort("UserId", "DateAnswered", "QuestionId")  # fmt: skip
    assert got.rows() == want.rows()
    assert built.log.catalog.calendar
    assert not built.notes


@pytest.mark.parametrize("form", ["nested", "flat", "zip"])
def test_every_arrangement_gives_the_same_log(build, eedi_folder, tmp_path, form):
    target = tmp_path / "download"
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/data/._train_data", "fork")
        for path in eedi_folder.rglob("*.csv"):
            content = path.read_text().replace("Maths", "Mathématiques").replace("\n", "\r\n").encode("cp1252")
            inside = f"data/{path.relative_to(eedi_folder).as_posix()}"
            archive.writestr(inside, content)
            copy = target / (path.name if form == "flat" else inside)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
    log = build(tmp_path / "data.zip" if form == "zip" else target).log
    assert log.answers.equals(build(eedi_folder).log.answers)
    assert log.catalog.subject_names[0] == "Mathématiques"


def test_all_missing_files_are_listed_with_the_paths_tried(build, write, tmp_path):
    write("", "eedi/metadata/subject_metadata.csv")
    write("", "eedi/question_metadata_task_3_4.csv")
    with pytest.raises(UserError) as error:
        build(tmp_path / "eedi")
    listed = [line.split(":")[0].strip() for line in str(error.value).splitlines()[1:]]
    assert listed == ["train_task_3_4.csv", "answer_metadata_task_3_4.csv", "student_metadata_task_3_4.csv"]
    assert str(tmp_path / "eedi/data/train_data/train_task_3_4.csv") in str(error.value)


def test_test_rows_are_in_no_key_but_new_metadata_is(eedi_folder, tmp_path, write):
    folder = shutil.copytree(eedi_folder, tmp_path / "eedi")
    roster = (folder / "metadata/student_metadata_task_1_2.csv").rename(tmp_path / "student_metadata_task_1_2.csv")
    path = write(YAML.format("{answers: eedi, test: eedi/test.csv, half: 1_2}", "{}"), "stages.yaml")
    assert "gender" not in load_log(run_project(path, quiet=True).artifacts["data"]).answers.columns
    (folder / "test.csv").write_text("QuestionId,UserId\n1,1\n")
    assert not run_project(path, quiet=True).ran
    shutil.copy(roster, folder / "metadata")
    assert "gender" in load_log(run_project(path, quiet=True).artifacts["data"]).answers.columns


@pytest.mark.parametrize("source", ["simulate", "zip"])
def test_planning_knows_what_the_log_will_hold(eedi_folder, tmp_path, write, source):
    shutil.make_archive(tmp_path / "data", "zip", eedi_folder)
    blocks = (
        ("{needs: [made]}", "{made: {kind: simulate, answers: 600}}")
        if source == "simulate"
        else ("{answers: data.zip}", "{}")
    )
    path = write(YAML.format(*blocks), "stages.yaml")
    project = load_project(path)
    assert data.columns(project) == set(load_log(run_project(path, quiet=True).artifacts["data"]).answers.columns)
    assert data.is_eedi(project)
    assert data.column_map(project).calendar
    member = data.test_source(project).params["members"]["test"]
    assert member == ("test.csv" if source == "simulate" else "test_data/test_private_answers_task_1.csv")


@pytest.mark.parametrize("answers", [600, 777, 20_000])
def test_simulated_sizes_are_exact_and_seeded(answers):
    made = simulate(answers, seed=3)
    rows = pl.concat([made.train, made.test])
    assert (made.train.height, made.test.height) == (answers, answers // 8)
    assert rows.n_unique(["UserId", "QuestionId"]) == rows["AnswerId"].n_unique() == rows.height
    assert made.train.equals(simulate(answers, seed=3).train)
    assert not made.train.equals(simulate(answers, seed=4).train)


def test_the_true_probabilities_are_calibrated():
    rows = simulate(100_000).train
    pairs = [(rows["p_correct"], rows["IsCorrect"]), *((rows[f"p_{n}"], rows["AnswerValue"] == n) for n in (1, 4))]
    for chances, happened in pairs:
        tenth = (chances.rank() * 10 / (len(chances) + 1)).cast(pl.Int8).to_numpy()
        gaps = np.bincount(tenth, happened.to_numpy() - chances.to_numpy()) / np.bincount(tenth)
        assert np.abs(gaps).max() < 0.02


def test_the_order_effect_makes_misconceptions_recur():
    def recurrence(order_effect):
        made = simulate(60_000, order_effect=order_effect)
        wrong = made.train.join(made.misconceptions, on=["QuestionId", "AnswerValue"], how="left")
        before = pl.col("misconception").shift().over("UserId", "QuizId", order_by="position")
        return wrong.select((pl.col("misconception") == before).mean()).item()

    assert recurrence(2.0) > recurrence(0.0) + 0.1


def test_simulate_never_replaces_a_file(cli, write, tmp_path):
    mine = write("mine", "out/test.csv")
    code, output = cli("simulate", tmp_path / "out", "--answers", 600)
    assert (code, "already exists" in output) == (1, True)
    assert (list(mine.parent.iterdir()), mine.read_text()) == ([mine], "mine")
    assert cli("simulate", tmp_path / "new", "--answers", 600)[0] == 0
    assert pl.read_csv(tmp_path / "new/test.csv").columns == ["QuestionId", "UserId", "AnswerId"]
