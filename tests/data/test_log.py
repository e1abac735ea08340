"""The canonical log, and the documented outcome of each fault in the data."""

import random

import numpy as np
import polars as pl
import pytest

from pipeline.data.log import load_log
from pipeline.data.ordering import arrange
from pipeline.errors import UserError

PLAIN = "student,question,correct\na,1,1\nb,2,0\n"


def noted(built, words):
    (note,) = [note for note in built.notes if words in note["what"]]
    return note["count"], note["lines"]


@pytest.mark.parametrize("seed", range(20))
def test_arrange_matches_a_plain_sort(seed):
    rng = random.Random(seed)
    scale = rng.choice([1, 0.25, 1e9, 1e17])
    value = lambda: None if rng.random() < 0.2 else float(rng.randrange(-2, 4) * scale)  # noqa: E731
    rows = [(rng.randrange(4) * 10**8, value(), value(), rng.randrange(3) * 10**8, at) for at in range(120)]
    moment = lambda row: tuple(np.inf if part is None else part for part in row[:3])  # noqa: E731
    steps = lambda row: len({moment(r) for r in rows if r[0] == row[0] and moment(r) < moment(row)})  # noqa: E731
    expected = [(*row, steps(row)) for row in sorted(rows, key=lambda row: (*moment(row), row[3]))]
    frame = pl.DataFrame(rows, schema=["student", "time", "order", "question", "extra"], orient="row")
    assert arrange(frame).rows() == expected


@pytest.mark.parametrize("students", [1, 3_000])
def test_a_log_of_many_batches_is_sorted_as_polars_sorts_it(students):
    random = np.random.default_rng(students)
    frame = pl.DataFrame({
        "student": random.integers(students, size=60_000),
        "time": random.integers(10**9, size=60_000) // 1_000 * 1_000.0,
        "question": random.integers(20_000, size=60_000),
    }).with_row_index()  # fmt: skip
    assert arrange(frame).drop("step").equals(frame.sort("student", "time", "question", "index"))


def test_the_saved_log_does_not_depend_on_the_order_of_rows(build, tmp_path):
    rng = random.Random(0)
    rows = [f"s{rng.randrange(5)},{rng.randrange(12)},{rng.randrange(2)},g{rng.randrange(2)}\n" for _ in range(300)]
    saved = []
    for name in "ab":
        (tmp_path / name).mkdir()
        built = build("student,question,correct,group\n" + "".join(rng.sample(rows, len(rows))))
        built.save(tmp_path / name)
        saved.append({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()})
    assert saved[0] == saved[1]
    assert load_log(tmp_path / "b").answers.equals(built.log.answers)
    assert built.log.answers.height == 300


def test_codes_follow_natural_order(build):
    ids = build("student,question,correct,option\ns10,10,1,b\ns9,9,0,A\ns9,100,0,C\n").log.catalog.ids
    assert [ids[name].to_list() for name in ("student", "question", "option")] == [
        ["s9", "s10"], ["9", "10", "100"], ["A", "B", "C"],
    ]  # fmt: skip


def test_a_forecast_log_with_no_order_takes_the_files(build):
    answers = build("student,question,correct\na,3,1\nb,1,0\na,1,0\na,3,1\n", forecast=True).log.answers
    assert answers.select("student", "question", "step").rows() == [(0, 1, 0), (0, 0, 1), (0, 1, 2), (1, 0, 0)]


def test_duplicates_are_dropped_and_repeat_attempts_kept(build):
    built = build(
        "student,question,correct,answer_id,timestamp\n"
        "a,1,1,10,5\na,1,1,10,6\na,1,0,11,7\na,1,1,12,7\na,1,1,13,8\nb,1,0,13,8\nb,1,0,,\nb,1,0,,\n"
    )
    assert built.log.answers.select("student", "step", "time").rows() == [
        (0, 0, 5), (0, 1, 7), (0, 1, 7), (0, 2, 8), (1, 0, 8), (1, 1, None), (1, 1, None),
    ]  # fmt: skip
    assert noted(built, "same answer id") == (1, [3])
    assert noted(built, "other results, all kept") == (2, [4, 5])


def test_a_constant_time_does_not_make_repeats_duplicates(build):
    assert build("student,question,correct,timestamp\na,1,0,0\na,1,1,0\n").log.answers.height == 2


@pytest.mark.parametrize("extra", ["", "position", "answer_id"])
def test_a_row_per_subject_is_one_answer(build, decoded, extra):
    rows = ["a,1,1,3,0", "a,1,1,71,0", "a,1,1,3,1", "a,1,1,71,1", "a,2,0,,2"]
    log = build("\n".join([f"student,question,correct,skill_id,{extra}", *rows])).log
    assert decoded(log.answers, log.catalog)["tags"].to_list() == ["3+71", "3+71", None]
    assert log.catalog.size("tags") == 1


def test_subjects_from_metadata(build, decoded):
    built = build(
        PLAIN + "a,3,1\na,4,1\n",
        questions='question_id,subjects\n1,"[3, 32]"\n1,71\n2,[]\n3,8\n9,3\n',
        subjects="id,name,parent\n3,Maths,NULL\n32,Number,3\n71,Algebra,5\n71,Again,3\n",
    )
    catalog = built.log.catalog
    assert decoded(built.log.answers, catalog)["tags"].to_list() == ["3+32+71", "8", None, None]
    assert catalog.subject_names.to_list() == ["Maths", "5", "8", "Number", "Algebra"]
    assert catalog.parents.tolist() == [-1, -1, -1, 0, 1]
    first = catalog.question_tags[0]
    assert catalog.tag_subjects[catalog.tag_starts[first] : catalog.tag_starts[first + 1]].tolist() == [0, 3, 4]
    assert (catalog.question_tags >= 0).tolist() == [True, False, True, False, True]
    assert noted(built, "question id is not in questions") == (1, [5])
    assert noted(built, "subject that is not in subjects") == (1, [4])


def test_a_subject_in_the_log_belongs_to_its_row(build, decoded):
    log = build("student,question,correct,skill\na,1,1,x\nb,1,0,y\nc,1,0,y\n").log
    assert decoded(log.answers, log.catalog)["tags"].to_list() == ["x", "y", "y"]
    assert log.catalog.ids["tags"][int(log.catalog.question_tags[0])] == "y"


@pytest.mark.parametrize("prefix", ["", "id-"])
def test_repeated_or_blank_metadata_never_multiplies_rows(build, prefix):
    point = "" if prefix else ".0"
    built = build(
        f"student,question,correct,AnswerId\na,1,1,{prefix}1\nb,1,0,{prefix}2\nb,2,0,{prefix}3\nb,3,0,\n",
        details=f"AnswerId,Confidence\n{prefix}1{point},25\n{prefix}1{point},25\n,50\n{prefix}2,75\n{prefix}2,0\n",
        students="student,gender\na,F\na,F\nb,M\n",
    )
    assert built.log.answers["confidence"].to_list() == [25, 75, None, None]
    assert noted(built, "Repeated rows of details") == noted(built, "Repeated rows of students") == (1, [3])
    assert (noted(built, "no id"), noted(built, "disagree")) == ((1, [4]), (1, [6]))
    assert noted(built, "not in details") == (2, [4, 5])


def test_ids_that_look_alike_are_kept_apart_and_pointed_out(build):
    built = build(
        "student,question,correct,topic\nana ng,q1,1,x\nAna Ng,q2,0,x\nAna Ng,q3,1,X\nBen,q1.,0,x\nBen,q1,1,x\n"
    )
    assert built.counts() == {"answers": 5, "students": 3, "questions": 4, "subjects": 2}
    found = [noted(built, f"whose {name} differs") for name in ("student", "question", "subject list")]
    assert found == [(1, [2]), (1, [5]), (1, [4])]


def test_partial_credit(build):
    answers = "student,question,score\na,1,1\na,2,0.5\na,3,0\na,4,\n"
    built = build(answers)
    assert built.log.answers["correct"].to_list() == [1, 0, 0]
    assert (noted(built, "Partial credit"), noted(built, "no result")) == ((1, [3]), (1, [5]))
    assert build(answers, pass_mark=0.5).log.answers["correct"].to_list() == [1, 1, 0]


def test_a_result_that_contradicts_the_key_is_kept(build):
    built = build("student,question,correct,option,key\na,1,1,B,A\nb,1,,A,A\nc,1,0,B,\n")
    assert built.log.answers.select("correct", "option", "key").rows() == [(1, None, 0), (1, 0, 0), (0, 1, 0)]
    assert noted(built, "contradict the key") == (1, [2])


def test_totals_and_remarks_are_dropped(build):
    built = build(PLAIN + "Total,3,57\nExported on Monday\n")
    assert built.log.catalog.ids["student"].to_list() == ["a", "b"]
    assert (noted(built, "no student"), noted(built, "no question")) == ((1, [4]), (1, [5]))


def test_declared_columns_and_demographics(build):
    given = {"students": "id,class,sex,dob,school\na,7x,F,2008,N\nb,7y,M,1970,S\n", "keys": ["school"]}
    given |= {"questions": "id,words\n1,30\n2,\n", "features": ["words"]}
    answers = build(PLAIN, **given).log.answers
    assert answers.select("gender", "school", "words").rows() == [(0, 0, 30), (1, 1, None)]
    assert (answers["school"].dtype, answers["words"].dtype, answers["birth"][1]) == (pl.Int32, pl.Float32, 0)
    impersonal = build(PLAIN, demographics=False, **given)
    assert impersonal.log.answers.columns == ["student", "question", "step", "correct", "group", "words"]
    assert impersonal.reader.stored["student"].columns == ["student", "group"]


@pytest.mark.parametrize(
    ("answers", "given", "message"),
    [
        ("student,question,correct\na,1,1\nb,1,1\n", {}, "all 2 answers are right"),
        ("student,question,score\na,1,0\nb,1,7\n", {}, "line 3.*'7' is not a result from 0 to 1.*`pass_mark`"),
        ("student,question,correct,correct\na,1,1,0\n", {}, "two columns named 'correct'"),
        ("student,question,correct\n1.23457E+11,1,1\n", {}, "line 2.*a spreadsheet has rounded"),
        ("student,question,correct,position\na,1,1,999\na,2,0,1.000\n", {}, "line 3.*`decimal`"),
        ("student,question,option,key\na,1,1,A\nb,1,2,A\n", {}, "never match"),
        (PLAIN, {"columns": {"time": "when"}}, "`columns.time`: the data has no column 'when'"),
        (PLAIN, {"features": ["Correct"]}, "has no column 'correct'"),
        (PLAIN, {"students": "student,gender\nx,F\n"}, "No student id in the answers"),
        (PLAIN, {"subjects": "id,parent\n1,1\n2,3\n3,2\n"}, r"cycle: '2' \(line 3\) > '3' \(line 4\)"),
    ],
)
def test_refusals(build, answers, given, message):
    with pytest.raises(UserError, match=message):
        build(answers, **given)


@pytest.mark.parametrize(
    ("sheet", "key"),
    [
        ("Name,Q1,Q2\nAl,A,C\nBo,b,B\nCy,,B\n", "key\nA\nB\n"),
        ("Name,Q1,Q2\nAl,A,C\nBo,b,B\nCy,,B\n", "question,answer\nq2,B\nq1,A\n"),
        ("Name,Q1,Q2\nAl,A,C\nBo,b,B\nCy,,B\n", "question,answer\n1,A\n2,B\n"),
        ("Name,Q1,Q2\nAl,A,C\nBo,b,B\nCy,,B\n", "Q2,Q1\nB,A\n"),
        ("Quiz 3\nName,Q1,Q2\nAnswer key,A,B\nAl,A,C\nBo,b,B\nCy,,B\n", None),
        (",Q1,Q2\nAl,1,0\nBo,0,1\nCy,,1\nAverage,0.5,0.67\n", None),
    ],
)
def test_wide_sheets(build, decoded, sheet, key):
    log = build(sheet, wide=["Q1", "Q2"], **({"questions": key} if key else {})).log
    assert decoded(log.answers, log.catalog).select("student", "question", "correct").rows() == [
        ("Al", "Q1", 1), ("Al", "Q2", 0), ("Bo", "Q1", 0), ("Bo", "Q2", 1), ("Cy", "Q2", 1),
    ]  # fmt: skip


def test_a_wide_sheet_needs_a_key_of_its_length(build):
    with pytest.raises(UserError, match="Give the answer key"):
        build("Q1,Q2\nA,B\n", wide=["Q1", "Q2"])
    with pytest.raises(UserError, match="has 1 rows, but the sheet has 2 questions"):
        build("Q1,Q2\nA,B\n", wide=["Q1", "Q2"], questions="key\nA\n")
