from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from pipeline.data.inspection import read_answers
from pipeline.data.log import decoded, load_log
from pipeline.data.rows import RowReader
from pipeline.errors import UserError
from pipeline.presets._survey import survey_of

COLUMNS = {
    "User ID": ["b", "a", "a", "b", "a", "a"],
    "item_id": [2, 1, 2, 1, 1, 3],
    "correct": [1, 0, 1, 0, 0, None],
    "timestamp": [datetime(2024, 3, day, tzinfo=UTC) for day in (1, 2, 3, 4, 2, 5)],
    "skill": ["x", "y", "x", "y", "z", "x"],
    "seconds": [3.5, 4.0, 5.0, 6.0, 4.0, 1.0],
}
FRAME = pl.DataFrame(COLUMNS)


def as_pandas():
    class Mine(pytest.importorskip("pandas").DataFrame):
        pass

    return Mine(COLUMNS).set_index("User ID")


@pytest.mark.parametrize("table", [lambda: FRAME, FRAME.lazy, lambda: COLUMNS, FRAME.to_dicts, as_pandas])
def test_any_table_reads_as_its_file_does(table, write):
    built, _ = read_answers(table(), signals=["seconds"])
    assert decoded(built.log).equals(decoded(read_answers(write(FRAME.write_csv()), signals=["seconds"])[0].log))
    assert decoded(built.log).row(0) == ("a", "1", 0, 0, datetime(2024, 3, 2, tzinfo=UTC), ["y", "z"], 4.0)
    assert built.positions.to_list() == [2, 0, 1, 3, 0, None]


@pytest.mark.parametrize("table", [7, [1, 2], {"student": [1], "question": [1, 2, 3]}, np.zeros((2, 2))])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(UserError, match="The frame of answers"):
        read_answers(table)


def test_signals_text_and_vectors_are_stored_and_reach_new_questions(tmp_path):
    questions = {"id": [1, 2, 9], "text": ["One?", "Two?", "Nine?"], "part": ["u", "v", "v"]}
    vectors = {"item_id": [2, 9], "e": [[1.0, 2.0], [3.0, 4.0]]}
    built, found = read_answers(
        FRAME, questions=questions, vectors=vectors, signals=["seconds"], keys=["part"], timezone="Asia/Tokyo"
    )
    survey = survey_of(found)
    assert (survey.signals, survey.keys, survey.text, survey.rows) == (("seconds",), {"part": "question"}, True, 4)
    built.save(tmp_path)
    assert load_log(tmp_path).answers["seconds"].dtype == pl.Float32
    new = {"User ID": ["a"], "item_id": [12], "text": ["Twelve?"], "skill": ["x"]}
    (rows,), catalog = RowReader.load(tmp_path).read(new)
    assert rows.coded["seconds"].to_list() == [None]
    assert (catalog.signals, catalog.keys, catalog.timezone) == (("seconds",), ("part",), "Asia/Tokyo")
    assert catalog.question_text.to_list() == ["One?", "Two?", None, "Nine?", "Twelve?"]
    assert catalog.ids["tags"][int(catalog.question_tags[-1])] == "x"
    nan = [np.nan] * 2
    np.testing.assert_array_equal(catalog.question_vectors, [nan, [1, 2], nan, [3, 4], nan])
