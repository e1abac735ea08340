"""Small made-up files in each platform's layout, and the general settings that those layouts are made of."""

import gzip
import json

import pytest

from pipeline.data.log import load_log
from pipeline.errors import UserError
from pipeline.planning import run_project

ANSWER = ("student", "question", "correct")
ASSISTMENTS = """order_id,assignment_id,user_id,assistment_id,problem_id,correct,ms_first_response,position,skill_id,\
hint_count,answer_id,opportunity
100,1,7,1,51,0,3000,126,1,2,901,1
200,1,7,2,52,1,3000,126,1,0,,2
900,2,7,1,51,0,3000,3,1,0,901,3
200,1,7,2,52,1,3000,126,4,0,,1
"""
STEPS = """Row|Sample|Anon Student Id|Problem Name|Problem View|Step Name|First Transaction Time|First Attempt|Hints|\
KC (Single-KC)|KC (Fine)
1|All|s|P1|1|x|2/1/1996 0:04|hint|1|All|add~~carry
2|All|s|P2|1|x|2/1/1996 0:05|correct|0|All|add
3|All|s|P2|2|x|2/1/1996 0:05|correct|0|All|add
4|All|s|P2|2|"y|2/1/1996 0:06|study|0|All|add
5|Some|s|P1|1|x|2/1/1996 0:04|hint|1|All|add~~carry
""".replace("|", "\t")
TRANSACTIONS = """Anon Student Id|Time|Problem Name|Step Name|Attempt At Step|Outcome|KC (Default)|KC (Default)
s|2024-02-16 05:34:51|P1|x|1|HINT|add|carry
s|2024-02-16 05:34:55|P1|x|2|CORRECT|add|carry
s|2024-02-16 05:34:57|P1||||||
s|2024-02-16 05:34:59|P1|y|1|CORRECT|add|
""".replace("||||||", "|||||").replace("|", "\t")
KDD = """Row|Anon Student Id|Problem Name|Step Name|First Transaction Time|Correct First Attempt|KC(Rules)|KC(SubSkills)
1|s|P1|3x=6|2005-09-09 12:24:49.0|0|r1|divide, then check
2|s|P1|x=2|2005-09-09 12:25:15.0|1|r2|divide, then check~~solve
""".replace("|", "\t")
RIIID = """row_id,timestamp,user_id,content_id,content_type_id,task_container_id,user_answer,answered_correctly
0,0,1,5,0,0,2,1
1,4000,1,5,1,1,-1,-1
2,9000,1,6,0,2,0,0
3,9500,1,7,0,2,1,1
"""
FOLDS = """fold,uid,questions,concepts,responses,selectmasks,is_repeat
0,9,"4,4,5","1,2,1","1,1,0","1,1,1","0,1,0"
0,9,"4,-1,-1","1,-1,-1","0,-1,-1","1,-1,-1","0,-1,-1"
"""
CANVAS = """name,id,section,section_id,submitted,attempt,11: Two plus two?,1,12: Why?,4,13: Bonus,1,n correct,score
Al,71,A,2,2020-04-06 17:23:43 UTC,2,4,1,"Because,
well",4,,,2,5
Al,71,A,2,2020-04-05 10:00:00 UTC,1,,0,So,1,x,1,1,2
"""


def test_assistments(read):
    log, found, _ = read(ASSISTMENTS)
    assert log.select("question", "order", "subjects", "hint_count").rows() == [
        ("51", 100, ["1"], 2), ("52", 200, ["1", "4"], 0), ("51", 900, ["1"], 0),
    ]  # fmt: skip
    assert found.settings.signals == ["ms_first_response", "hint_count"]


def test_assistments_2015(read):
    log, _, _ = read("user_id,log_id,sequence_id,correct\n1,90,7014,1\n1,80,7014,0.5\n1,99,7015,0\n")
    assert log.select("question", "correct", "credit").rows() == [("7014", 0, 0.5), ("7014", 1, 1), ("7015", 0, 0)]


def test_datashop_steps(read):
    log, found, _ = read(STEPS)
    assert log.select("question", "step", "correct", "subjects").rows() == [
        ("P1 / x", 0, 0, ["add", "carry"]), ("P2 / x", 1, 1, ["add"]), ("P2 / x", 2, 1, ["add"]),
    ]  # fmt: skip
    assert (log["time"][0].month, found.settings.columns["subjects"]) == (2, "KC (Fine)")
    assert "'2/1/1996 0:04' is taken to have the month first" in found.remarks[-1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TRANSACTIONS, [("P1 / x", 0, ["add", "carry"]), ("P1 / y", 1, ["add"])]),
        (KDD, [("P1 / 3x=6", 0, ["divide, then check"]), ("P1 / x=2", 1, ["divide, then check", "solve"])]),
        (FOLDS, [("4", 1, ["1", "2"]), ("5", 0, ["1"]), ("4", 0, ["1"])]),
        (
            "u1,2\n8,7\n1_2,1\n0,1\nNA\nNA\nu2,1\n7\n1\n1\nNA\nNA\n",
            [("8", 0, ["1", "2"]), ("7", 1, ["1"]), ("7", 1, ["1"])],
        ),
        ("(4,),2\nNAME,x\n1,2\n0,1\nNA\nNA\n", [("NAME", 0, ["1"]), ("x", 1, ["2"])]),
        ("3\n3,3,4\n8,7,9\n0,1,1\n", [("8", 0, ["3"]), ("7", 1, ["3"]), ("9", 1, ["4"])]),
        ("0\n8,7,8\n3,4,4\n1,0,1\n", [("8", 1, ["3"]), ("7", 0, ["4"]), ("8", 1, ["4"])]),
        (
            KDD.replace("divide, then check", "[Rule: a; {b, c}]").replace("solve", "[d]"),
            [("P1 / 3x=6", 0, ["[Rule: a; {b, c}]"]), ("P1 / x=2", 1, ["[Rule: a; {b, c}]", "[d]"])],
        ),
        (
            "order_id,user_id,assistment_id,problem_id,correct,list_skill_ids\n2,7,1,5,0,1;2\n1,7,1,6,1,2\n",
            [("6", 1, ["2"]), ("5", 0, ["1", "2"])],
        ),
        ("0,55\r\n8,7,\r\n3,4,\r\n0,1,\r\n", [("8", 0, ["3"]), ("7", 1, ["4"])]),
    ],
)
def test_layouts_give_their_answers(read, text, expected):
    log, found, _ = read(text)
    assert (log.select("question", "correct", "subjects").rows(), found.protocol) == (expected, "forecast")


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        (STEPS, STEPS.replace("add\n", "add\t\n")),
        (KDD, KDD.replace(".0\t", ":000\t")),
        (KDD, KDD.replace("(SubSkills)", "..SubSkills.")),
        (KDD, KDD + KDD.split("\n", 1)[1]),
        (CANVAS, CANVAS.replace("name,id", "name,sis_id")),
    ],
    ids=["trailing tabs", "milliseconds after a colon", "through R", "pasted twice", "no Canvas id"],
)
def test_other_forms_of_an_export_read_the_same(read, text, saved):
    assert read(saved)[0].equals(read(text)[0])


def test_a_model_that_datashop_made_is_the_last_choice(read):
    head = "Anon Student Id,Problem Name,Step Name,First Attempt,KC (Unique-step),KC (Single-KC),KC (Ours)\n"
    rows = "".join(f"s,P,{n},{n % 2},KC{n},All,{'abcdef'[n % 6] * bool(n > 1)}\n" for n in range(9))
    assert read(head + rows)[1].settings.columns["subjects"] == "KC (Ours)"


def test_six_lines_without_questions_take_the_concepts(read):
    log, _, _ = read("u1,2\nNA\n3,4\n0,1\n1710000000000,1710000060000\n900,700\n")
    assert log.select("question", "response_time").rows() == [("3", 900), ("4", 700)]
    assert log["time"].diff()[1].total_seconds() == 60


def test_students_without_ids_differ_between_files(read, write):
    log, _, built = read("2\n5,6\n1,0\n1\n6\n1\n")
    assert log.select("question", "step").rows() == [("5", 0), ("6", 1), ("6", 0)]
    (rows,), _ = built.reader.read(write("2\n6,5\n1,1\n"))
    assert rows.coded["student"].to_list() == [2, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2\n5,6\n1,0\n" * 7000 + "2\n5,6\n", "line 21001: the last student has 2 lines"),
        ('uid,concepts,responses\n1,"4,5,6","1,0"\n', "line 2, column 'responses'.*fewer answers"),
    ],
    ids=["lines", "lists"],
)
def test_ragged_sequences_are_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_riiid(read):
    log, _, _ = read(
        RIIID, questions={"question_id": [5, 6, 7], "correct_answer": [2, 1, 1], "tags": ["1 2", "2", "3"]}
    )
    assert log.select("question", "step", "time", "correct", "subjects").rows() == [
        ("5", 0, 0, 1, ["1", "2"]), ("6", 1, 9, 0, ["2"]), ("7", 1, 9, 1, ["3"]),
    ]  # fmt: skip


def test_canvas(read):
    log, found, _ = read(CANVAS)
    assert log.select(*ANSWER, "credit", "question_text").rows() == [
        ("71", "11", 0, 0, "Two plus two?"), ("71", "12", 0, 0.25, "Why?"), ("71", "13", 1, 1, "Bonus"),
        ("71", "11", 1, 1, "Two plus two?"), ("71", "12", 1, 1, "Why?"),
    ]  # fmt: skip
    assert found.protocol == "completion"


@pytest.mark.parametrize("text", [ASSISTMENTS, STEPS, TRANSACTIONS, KDD, RIIID, FOLDS, CANVAS], ids=range(7))
def test_an_export_reads_as_history_as_it_did_in_training(read, write, text):
    log, _, built = read(text)
    history, catalog = built.reader.read_answers(write(text))
    got = zip(catalog.ids["question"].gather(history.coded["question"]), history.coded["correct"], strict=True)
    assert sorted(got) == sorted(log.select("question", "correct").rows())


def test_a_row_that_is_no_answer_keeps_its_place_among_rows_to_predict(read, write):
    (rows,), _ = read(RIIID)[2].reader.read(write(RIIID))
    assert rows.coded.select("correct", "time").rows() == [(1, 0), (None, None), (0, 9), (1, 9)]
    assert "would have left out" in rows.notes[0]


@pytest.mark.parametrize("text", [STEPS, FOLDS, CANVAS, "2\n5,6\n1,0\n"], ids=range(4))
def test_the_yaml_that_init_writes_gives_the_same_log(read, cli, write, tmp_path, text):
    built = read(text)[2]
    assert cli("init", tmp_path, "--answers", tmp_path / "log.csv", "--preset", "fast")[0] == 0
    top = (tmp_path / "stages.yaml").read_text().split("\nsplit:")[0]
    run = run_project(write(f"{top}\nstages: {{}}", "stages.yaml"), quiet=True)
    assert load_log(run.artifacts["data"]).answers.equals(built.log.answers)


def test_general_settings(read):
    text = "school,pupil,item,result,mode,seq\nN,1,q,Hint,test,1\nS,1,q,ok,test,1\nS,1,q,0,test,2\nS,2,q,ok,demo,1\n"
    given = {"columns": {"student": ["school", "pupil"]}, "results": {"hint": 0, "OK": 1}, "where": {"mode": "test"}}
    log, _, built = read(text, first_attempts=True, **given)
    assert log.select(ANSWER).rows() == [("N / 1", "q", 0), ("S / 1", "q", 1)]
    assert built.positions.to_list() == [0, 1, None, None]
    (rows,), _ = built.reader.read({"Pupil": [1.0], "School": ["S"], "item": ["q"]})
    assert (rows.coded["student"][0], rows.ids.columns) == (1, ["Pupil", "School", "item"])
    with pytest.raises(UserError, match=r"`where`.*no column 'kind'"):
        read(text, **given | {"where": {"kind": "test"}})


def test_a_q_matrix_gives_subjects(read):
    matrix = {"item_id": ["q0", "q1", "q2"], "add": [1, 0, 1], "mul": [0, 1, 1], "words": [9, 1, 0]}
    log, found, _ = read("user,item,correct\na,q0,1\na,q1,0\na,q2,0\n", questions=matrix)
    assert (log["subjects"].to_list(), found.settings.q_matrix) == ([["add"], ["mul"], ["add", "mul"]], ["add", "mul"])
    unnamed = read("Name,A1,A2,A3\nAl,1,0,1\n", questions={name: matrix[name] for name in ("add", "mul")})[0]
    assert unnamed["subjects"].equals(log["subjects"])


@pytest.fixture
def weeks(write):
    write("user,item,correct,seq\n1,5,1,1\n", "logs [a]/week 9.csv")
    write(gzip.compress(b"Correct;Item;User;Seq\nFALSE;x;1;2\n"), "logs [a]/week 10.csv.gz")
    return write(json.dumps({"user": 1, "item": 5.0, "correct": True, "seq": 3}), "logs [a]/week 11.jsonl").parent


@pytest.mark.parametrize("given", [lambda f: f, lambda f: f / "week*", lambda f: sorted(f.iterdir())])
def test_a_log_may_be_a_folder_glob_or_list(read, weeks, given):
    assert read(given(weeks))[0].select(ANSWER).rows() == [("1", "5", 1), ("1", "x", 0), ("1", "5", 1)]


def test_a_fault_names_its_own_file(read, weeks):
    (weeks / "week 12.csv").write_text("user,item,correct,seq\n1,5,1,4\n1,5,maybe,5\n")
    with pytest.raises(UserError, match=r"week 12\.csv, line 3, column 'correct'"):
        read(weeks)


@pytest.mark.parametrize("pattern", ["", "/week*"])
def test_a_new_file_is_noticed_and_the_test_file_is_left_out(weeks, write, pattern):
    write("user,item,correct,seq\n2,5,1,1\n", "logs [a]/week next.csv")
    data = f"data: {{answers: 'logs [a]{pattern}', test: 'logs [a]/week next.csv'}}"
    config = write(f"version: 1\nprotocol: forecast\n{data}\nstages: {{}}\n", "stages.yaml")
    assert load_log(run_project(config, quiet=True).artifacts["data"]).answers.height == 3
    (weeks / "week 12.csv").write_text("user,item,correct,seq\n1,5,1,4\n")
    assert load_log(run_project(config, quiet=True).artifacts["data"]).answers.height == 4


def test_canvas_through_pandas_keeps_its_maximum_points(read, write):
    frame = pytest.importorskip("pandas").read_csv(write(CANVAS))
    assert read(frame)[0].equals(read(CANVAS)[0])
