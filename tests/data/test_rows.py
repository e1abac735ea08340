from datetime import datetime

import polars as pl
import pytest

from pipeline.data.log import ANSWERS
from pipeline.data.ordering import arrange
from pipeline.data.rows import RowReader
from pipeline.errors import UserError

LOG = "User,Item,ok,date,skill,hints\n1,12,1,13/04/2020,x,0\n2,12,0,14/04/2020,x,1\n2,30,1,15/04/2020,y,2\n"


@pytest.fixture
def reader(build, tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    build(LOG, columns={"correct": "ok"}, features=["hints"], students="id,class\n1,7a\n2,7b\n").save(folder)
    (folder / ANSWERS).unlink()
    return RowReader.load(folder)


def test_the_training_file_reads_back_as_the_log(build, write):
    built = build(LOG, columns={"correct": "ok"}, features=["hints"])
    (rows,), catalog = built.reader.read(write(LOG))
    assert arrange(rows.coded).select(built.log.answers.columns).equals(built.log.answers)
    assert rows.coded.schema == built.log.answers.drop("step").schema
    assert catalog is built.log.catalog


def test_rows_keep_their_order_ids_and_the_logs_formats(reader, write, decoded):
    (rows,), catalog = reader.read(write("hints;item;USER;date\n1;30.0;new;03/04/2020\n1;30.0;2.0;\n1;30.0;2.0;\n"))
    assert rows.ids.to_dict(as_series=False) == {"item": ["30.0"] * 3, "USER": ["new", "2.0", "2.0"]}
    assert decoded(rows.coded, catalog).select("student", "question", "correct", "time", "tags", "group").rows() == [
        ("new", "30", None, 1585872000, "y", None), *[("2", "30", None, None, "y", "7b")] * 2,
    ]  # fmt: skip


def test_unseen_ids_get_fresh_codes_shared_by_the_sources(reader):
    first = pl.DataFrame(
        {"User": [9, 1], "Item": [12.0, 5.0], "ok": [1, 0], "hints": [0, 1], "skill": [["z", "x"], ["x"]]}
    )
    second = pl.DataFrame(
        {"User": ["10", "9"], "Item": [5, 5], "hints": [True, None], "date": [datetime(2021, 1, 1)] * 2}
    )
    (a, b), catalog = reader.read(first, second)
    assert (a.coded["student"].to_list(), b.coded["student"].to_list()) == ([3, 0], [2, 3])
    assert a.coded.schema == b.coded.schema
    assert catalog.ids["student"].to_list() == ["1", "2", "10", "9"]
    assert catalog.subject_names.to_list() == ["x", "y", "z"]
    assert catalog.tag_subjects[catalog.tag_starts[a.coded["tags"][0]] :].tolist() == [0, 2]
    assert (catalog.question_tags.tolist(), catalog.parents.tolist()) == ([0, 1, 0], [-1, -1, -1])
    assert reader.catalog.size("student") == 2


def test_an_id_that_was_text_stays_text(build):
    reader = build("student,question,correct\na,12.0,1\na,12.7,0\n").reader
    assert reader.read(pl.DataFrame({"student": ["a"], "question": ["12.0"]}))[0][0].coded["question"][0] == 0


def test_no_rows(reader, write):
    assert reader.read(write("User,Item,hints,date,skill,ok\n"))[0][0].coded.height == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("User,hints\n1,0\n", "no column 'Item'"),
        ("User,Item\n1,12\n", "no column 'hints'"),
        ("User,Item,hints\n1,12,0\n,12,0\n", "line 3, column 'User': an empty cell is not a student id"),
        ("User,Item,hints,date\n1,12,0,55\n", "line 2, column 'date'"),
    ],
)
def test_refusals(reader, write, text, message):
    with pytest.raises(UserError, match=message):
        reader.read(write(text))


def test_eedi_rows_get_their_metadata_and_are_graded(build, eedi_folder, simulation, decoded):
    truth = simulation.test
    (rows,), catalog = build(eedi_folder).reader.read(truth["QuestionId", "UserId", "AnswerId", "AnswerValue"])
    got = decoded(rows.coded, catalog)
    assert got["time"].to_list() == truth["DateAnswered"].dt.epoch("s").to_list()
    assert got["quiz"].cast(pl.Int32).to_list() == truth["QuizId"].to_list()
    assert got["correct"].to_list() == truth["IsCorrect"].to_list()


def test_file_order_continues_only_for_sources_with_results(build):
    built = build("student,question,correct\na,1,1\na,2,0\n", forecast=True)
    past = pl.DataFrame({"student": ["a", "a"], "question": [2, 1], "correct": [1, 1]})
    (first, second, coming), _ = built.reader.read(past, past, past.drop("correct"))
    rows = pl.concat([built.log.answers.drop("step"), first.coded, second.coded, coming.coded])
    assert arrange(rows)["step"].to_list() == [0, 1, 2, 3, 4, 5, 6, 6]
