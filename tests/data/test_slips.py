"""Files that are easily misread, and the right reading of each."""

from uuid import UUID

import polars as pl
import pytest

from pipeline.data.attempts import first_attempts
from pipeline.data.ordering import arrange
from pipeline.errors import UserError
from pipeline.tables.reading import LINE, read_table

HEAD = "user_id,item_id,is_correct,timestamp,skill_id\n"
LOG = HEAD + "a,q1,1,2024-03-13 09:00:00,Ratio\na,q2,0,2024-03-13 09:01:00,Area\nb,q1,0,2024-03-15 09:00:00,Ratio\n"
DAY = "a,q1,0\na,q1,0\na,q1,1\na,q2,1\na,q3,0\na,q4,1\na,q4,0\n".replace("\n", ",2024-03-13,x\n")


def test_retries_that_share_a_day_are_kept(read):
    log, _, built = read(HEAD + DAY + "b,q1,1,2024-03-14,x\n")
    assert (log.height, log["correct"].sum()) == (8, 4)
    assert first_attempts(built.log.answers)["correct"].to_list() == [0, 1, 0, 0, 1]
    pasted = read(HEAD + (DAY + "b,q1,1,2024-03-14,x\n") * 2)[0]
    assert pasted.height == pasted.n_unique() == 7


def test_the_order_of_tied_retries_tells_nothing(read):
    rows = "".join(f"s{n},q,{result},2024-03-{10 + n % 2},x\n" for n in range(200) for result in (0, 1))
    assert 0.35 < read(HEAD + rows)[0]["correct"].gather_every(2).mean() < 0.65


def test_a_file_pasted_twice_is_not_its_own_history(read):
    rows = "".join(f"s{n // 20},q{n % 20},{n * n % 7 % 2}\n" for n in range(400))
    assert read("user,item,correct\n" + rows * 2, protocol="forecast")[0].height == 400


@pytest.mark.parametrize(("mode", "expected"), [("drop", [1, 0, 1, 0]), ("wrong", [1, 0, 0, 1, 0, 0])])
def test_codes_for_no_answer(read, mode, expected):
    results = "Name,Q1,Q2,Q3\nAl,1,9,0\nBo,1,0,9.0\n"
    with pytest.raises(UserError, match=r"line 2, column 'Q2'.*`no_answer`.*`pass_mark`"):
        read(results)
    assert read(results, no_answer=9, no_answer_as=mode)[0]["correct"].to_list() == expected
    options = "Name,Q1,Q2,Q3\nKey,1,2,3\nAl,1,8,2\nBo,1,1,8\n"
    assert "option 8, which is never correct" in read(options)[1].notes[0]
    log, _, built = read(options, no_answer=[8], no_answer_as=mode)
    assert (log["correct"].to_list(), log["option"].count(), built.counts()["options"]) == (expected, 4, 3)


def test_a_blank_may_be_wrong_but_not_in_rows_to_predict(read):
    log, _, built = read("Name,Q1,Q2,Q3\nAl,1,,0\nBo,abs,abs,abs\n", no_answer="", no_answer_as="wrong")
    assert log["correct"].to_list() == [1, 0, 0]
    assert built.reader.read({"Name": ["Al"], "Q1": [None], "Q2": [1]})[0][0].coded["correct"].to_list() == [None, 1]


def test_a_sheets_maximum_scores(read):
    sheet = "Name,Q1,Q2,Q3\nMax points,1,4,20\nAl,1,2,20\nBo,absent,4,15\nClass average,1,3,17.5\n"
    log = read(sheet)[0]
    assert log.select("student", "correct", "credit").rows() == [
        ("Al", 1, 1), ("Al", 0, 0.5), ("Al", 1, 1), ("Bo", 1, 1), ("Bo", 0, 0.75),
    ]  # fmt: skip
    assert read(sheet, pass_mark=0.6)[0]["correct"].to_list() == [1, 0, 1, 1, 1]


def test_a_sheet_with_a_header_of_over_64_kb(read):
    names = [f"A question with a long name number {n}" for n in range(2000)]
    log, found, _ = read("".join(",".join(row) + "\n" for row in [["Name", *names], ["Al", *"01" * 1000]]))
    assert (log.height, found.settings.wide) == (2000, [f"{names[0]} .. {names[-1]}"])


def test_one_odd_id_splits_no_student(read):
    ids = ["1", "1.0", "2.0", "2", "12.7"]
    log = read("user,item,correct\n" + "".join(f"{each},q{n},{n % 2}\n" for n, each in enumerate(ids)))[0]
    assert log["student"].to_list() == ["1", "1", "2", "2", "12.7"]


@pytest.mark.parametrize("times", [(1710000000, 1710000100000, 1710000200), (1710000000000, 1710000100, 1710000200000)])
def test_mixed_epochs_are_refused(read, times):
    with pytest.raises(UserError, match=r"line 3, column 'timestamp'.*not an epoch time like the others"):
        read(HEAD + "".join(f"a,q{n},{n % 2},{time},x\n" for n, time in enumerate(times)))


@pytest.mark.parametrize(
    ("cells", "separator", "first"),
    [
        (["Mean, median, mode", "Ratio, rates and proportion"], "none", ["Mean, median, mode"]),
        (["Mean, median, mode", "Ratio;Area"], ";", ["Mean, median, mode"]),
        (["Ratio, Area", "Area", "Ratio, Angles"], ",", ["Area", "Ratio"]),
        (["10_13", "13", "13_27"], "_", ["10", "13"]),
        (["1_1", "1_2", "2_1"], None, ["1_1"]),
        (["3,0", "12,0"], "none", ["3"]),
        (["linear_equations", "area"], None, ["linear_equations"]),
    ],
)
def test_the_whole_column_decides_what_separates_subjects(read, cells, separator, first):
    table = {"user": "a", "item": range(len(cells)), "correct": [1, 0, 0][: len(cells)], "skill": cells}
    log, found, built = read(pl.DataFrame(table))
    assert (log["subjects"][0].to_list(), found.settings.subject_separator) == (first, separator)
    assert built.reader.read({"user": ["a"], "item": [0], "skill": cells[:1]})[0][0].notes == []
    assert len(read(pl.DataFrame(table), subject_separator="none")[0]["subjects"][0]) == 1


def test_an_assumed_encoding_is_named_with_a_sample(read):
    content = "user,item,correct\nЖюли,1,1\nIvan,1,0\n".encode("cp1251")
    assert "Windows-1252 (if 'Æþëè' is wrong, set `encoding`): 1 (line 2)" in read(content)[1].notes[0]
    assert "Жюли" in read(content, encoding="cp1251")[0]["student"]


@pytest.mark.parametrize("padding", [0, 20_000])
def test_quotes_and_line_numbers_are_the_same_at_any_size(write, padding):
    start = "a,b,c\n" + "1,2,3\n" * padding
    assert read_table(write(start + 's, "q, x",1\n')).row(-1) == ("s", "q, x", "1", padding + 2)
    rows = read_table(write(start + 's,"one\r\n\r\ntwo",1\n\nt,"""x""",2\n')).tail(2)
    assert rows.select("b", LINE).rows() == [("one\n\ntwo", padding + 2), ('"x"', padding + 6)]
    with pytest.raises(UserError, match=f"line {padding + 2}: a quotation mark is never closed"):
        read_table(write(start + 'a,1,"ruler\nb,2,shape\nc,2,"shape"\n'))


def test_two_stray_quotes_that_swallow_rows_are_pointed_out(read):
    notes = read('user,item,correct,topic\na,1,1,"ruler\nb,2,0,shape\nc,2,1,12"\nd,1,0,x\n')[1].notes
    assert "lines which look like rows, read as one cell: 1 (line 2)" in notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id,date\na,q1,2024-04-03 09:12\n",
        "Student,Question,timestamp\na,q1,03/04/2024 09:12\nb,q1,14/03/2024 09:12\n",
        "learner,item,Date,Time\na,q1,2024-04-03,9:12 AM\n",
    ],
)
def test_rows_to_predict_are_read_as_a_log_would_be(read, write, text):
    (rows,), _ = read(LOG)[2].reader.read(write(text))
    assert (rows.coded["time"][0], rows.notes) == (1712135520, [])


def test_a_header_that_meant_nothing_in_the_log_means_nothing_later(read):
    reader = read("user,item,correct,order_id,position\na,1,1,1,5\na,2,0,2,5\n")[2].reader
    assert reader.read({"user": ["a"], "item": [1], "position": [0]})[0][0].coded["order"].to_list() == [None]


def test_history_is_read_by_usual_names_or_refused(read):
    reader, coming = read(LOG)[2].reader, {"user_id": ["a"], "item_id": ["q1"]}
    assert reader.read(coming | {"score": [1]}, coming)[0][0].coded["correct"].to_list() == [1]
    with pytest.raises(UserError, match="The history has no column 'is_correct'"):
        reader.read(coming | {"points": [1]}, coming)
    marked = read("user_id,item_id,score\na,q1,7\na,q2,2\n", pass_mark=5)[2].reader
    assert marked.read(coming | {"correct": [1]}, coming)[0][0].coded["correct"].to_list() == [1]


@pytest.mark.parametrize(
    ("log", "when"),
    [
        (LOG, {}),
        (LOG, {"timestamp": ["2024-03-13 09:02:00"]}),
        (LOG, {"timestamp": ["2025-01-01"]}),
        ("user_id,item_id,correct,position\na,q1,1,0\na,q2,0,1\nb,q1,0,9\n", {}),
        ("user_id,item_id,correct,position\na,q1,1,0\na,q2,0,1\nb,q1,0,9\n", {"position": [2]}),
        ("user_id,item_id,correct\na,q1,1\na,q2,0\n", {}),
    ],
    ids=range(6),
)
def test_history_with_no_time_comes_between_the_log_and_the_rows(read, log, when):
    built = read(log, protocol="forecast")[2]
    history = {"user_id": ["a"], "item_id": ["q3"], "correct": [1]}
    (past, coming), _ = built.reader.read(history, {"user_id": ["a"], "item_id": ["q0"]} | when)
    rows = arrange(pl.concat([built.log.answers.drop("step"), past.coded, coming.coded])).filter(student=0)
    assert rows.select("step", "correct").rows() == [(0, 1), (1, 0), (2, 1), (3, None)]


def test_nothing_is_dropped_without_a_word(read):
    reader = read("user,item,option,key,skill\nAna,q1,A,A,Ratio\nBen,q1,B,A,Ratio\n")[2].reader
    history = {"user": ["Ben", "Ben"], "item": ["q1", "q1"], "option": ["E", "A"]}
    coming = {"user": ["ana", "Ben"], "item": ["q1", "q2"], "skill": ["Ratio", "ratio."], "timestamp": [1, 2]}
    (past, rows), _ = reader.read(history, coming)
    assert past.notes == [
        "In the history: Options that the log never had, read as empty: 1 (line 1).",
        "In the history: Rows with no result, not used: 1 (line 1).",
    ]
    assert rows.notes == [
        "Columns that the model does not use: timestamp.",
        "Rows whose student is not in the training log: 1. 'ana' is not 'Ana'.",
        "Rows whose question is not in the training log: 1.",
        "Rows whose subject is not in the training log: 1. 'ratio.' is not 'Ratio'.",
    ]
    assert rows.warnings == [note for note in rows.notes if "whose question" not in note]


@pytest.mark.parametrize(
    "text",
    [
        "user;item;correct;ms\na;1;1;32.454\na;2;0;922\na;3;0;4.100\n",
        'user,item,correct,ms\na,1,1,32.454\na,2,"0,5",922\na,3,0,4.100\n',
    ],
)
def test_a_point_that_may_group_thousands_is_asked_about(read, text):
    with pytest.raises(UserError, match=r"line 2, column 'ms': '32.454' could hold a decimal point or thousands"):
        read(text)
    assert read(text, decimal=",")[0]["ms"].to_list() == [32454, 922, 4100]


@pytest.mark.parametrize(
    "text", ["user,item,correct,secs\na,1,1,32.125\na,2,0,1\n", "user;item;correct;secs\na;1;1;32.125\na;2;0.5;1\n"]
)
def test_a_point_is_decimal_where_nothing_suggests_otherwise(read, text):
    assert read(text, signals=["secs"])[0]["secs"].to_list() == [32.125, 1]


def test_a_signal_with_units_in_its_cells_is_pointed_out(read):
    assert read("user,item,correct,duration\na,1,1,5 s\na,2,0,9 s\n")[1].remarks[0].endswith("plain numbers: duration")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Name,Q1,Q2,Q3\nAl,1,1,0\nMax,1,0,1\n", {"Al": 2, "Max": 2}),
        ("Name,Q1,Q2,Q3\nKey,A,B,C\nAl,A,B,D\nMax,A,A,A\n", {"Al": 2, "Max": 1}),
        ("Name,Q1,Q2,Q3\nMax,2,2,1\nAl,2,1,0\n", {"Al": 1}),
        ("ID,Name,Q1,Q2,Q3\n,Full marks,2,1,1\n7,Al,1,1,0\n", {"7": 1}),
        ("ID,Name,Q1,Q2,Q3\n,Key,A,B,C\n7,Al,A,B,D\n", {"7": 2}),
        ("Name,Q1,Q2,Q3\nAl,1,1,0\nBo,sick,sick,sick\nMedian,1,1,0\nMean score,1,1,0\n% correct,1,1,0\n", {"Al": 2}),
    ],
)
def test_a_sheets_students_are_told_from_its_other_rows(read, text, expected):
    assert dict(read(text)[0].group_by("student").agg(pl.sum("correct")).rows()) == expected


def test_a_question_with_many_codes_is_still_a_question(read):
    with pytest.raises(UserError, match=r"column 'Divide': '-1'.*no_answer"):
        read("Name,Add,Subtract,Multiply,Divide\nAl,1,1,0,-1\nBo,0,1,1,99\nCy,1,0,0,1\n")


@pytest.mark.parametrize(("usual", "odd"), [("2024-03-01 10:00:00", "0024-03-01 10:00:00"), ("1710000000", "0")])
def test_a_time_far_from_any_lesson_is_refused(read, usual, odd):
    with pytest.raises(UserError, match="line 3, column 'timestamp'"):
        read(f"user,item,correct,timestamp\na,1,1,{usual}\na,2,0,{odd}\na,3,0,{usual}\n")


def test_a_number_is_one_student_however_many_ids_are_words(read):
    log = read("user,item,correct\n1,1,1\n1.0,2,0\nguest,1,1\ndemo,1,1\ntest,1,0\n")[0]
    assert log["student"].n_unique() == 4


def test_a_row_for_a_second_skill_is_not_predicted_from_the_first(read):
    text = "user,item,correct,skill\na,1,1,x\na,2,0,x\na,1,1,y\n"
    (rows,), catalog = read(text, protocol="forecast")[2].reader.read(pl.read_csv(text.replace("a,", "b,").encode()))
    assert rows.coded.select("order", "correct").rows() == [(2, 1), (3, 0), (2, None)]
    assert catalog.ids["tags"].gather(rows.coded["tags"]).to_list() == ["x\x1fy", "x", "x\x1fy"]
    assert "not counted again: 1 (line 3)" in rows.warnings[0]


def test_questions_that_a_sheet_has_gained_are_pointed_out(read):
    notes = read("Name,Q1,Q2,Q3,Q4,Total\nAl,1,1,0,1,3\nBo,0,1,1,,2\n", wide=["Q1 .. Q3"])[1].notes
    assert notes == ["Cells under headers that are not in `wide` (Q4), not read: 1 (line 2)"]


def test_objects_in_a_frame_are_text(read):
    log = read({"user": [UUID(int=7)] * 2, "item": [1, 2], "correct": [0, 1], "phase": [1j, 2j]})[0]
    assert log["student"].to_list() == [str(UUID(int=7))] * 2


def test_rows_to_predict_that_were_pasted_twice_are_not_their_own_history(read):
    log = pl.DataFrame({"user": ["a"] * 60, "item": range(60), "correct": [0, 1] * 30})
    (rows,), _ = read(log, protocol="forecast")[2].reader.read(pl.concat([log, log]))
    assert rows.coded["order"].to_list() == [*range(60, 120)] * 2
    assert rows.coded["correct"].count() == 60


@pytest.mark.parametrize(("choices", "results"), [(["B", "A"], [0, 1]), ([None, None], [])])
def test_history_of_options_alone_in_file_order(read, choices, results):
    reader = read("user,item,choice,key\na,1,A,A\na,2,B,A\n", protocol="forecast")[2].reader
    history, _ = reader.read_answers({"user": ["b", "b"], "item": [1, 1], "choice": choices})
    assert history.coded["correct"].to_list() == results
