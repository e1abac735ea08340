import random
import shutil

import pytest
from ruamel.yaml import YAML

from pipeline.data.log import load_log
from pipeline.planning import run_project
from pipeline.presets._survey import InitRequest, quote, survey

LOG = "user_id,item_id,is_correct\n" + "".join(f"{n % 30},{n // 30},{n % 7 % 2}\n" for n in range(600))


@pytest.fixture
def surveyed(tmp_path, write):
    """Survey the data, and check that the YAML runs and gives the log that the survey promised."""

    def surveyed(answers=None, half="1_2", **given):
        answers = write(answers, "in put/#1: log.csv") if isinstance(answers, str) else answers
        found = survey(InitRequest(tmp_path / "project", answers, **given), half, simulated=600)
        path = write(f"{found.header}stages:\n{found.stages or '  {}'}", "project/stages.yaml")
        log = load_log(run_project(path, quiet=True).artifacts["data"])
        assert (found.columns, found.calendar, found.rows) == (
            set(log.answers.columns) - {"answer_id"},
            log.catalog.calendar,
            log.answers.height,
        )
        return found, YAML(typ="safe").load(found.header)["data"], log

    return surveyed


def test_usual_names_are_recognised(surveyed):
    found, block, _ = surveyed(
        "User ID,item_id,is_correct,skill_id,timestamp,position,x\na,1,1,3,5,0,0\na,2,0,4,9,1,0\n"
    )
    columns = {"student": "User ID", "question": "item_id", "correct": "is_correct", "subjects": "skill_id"}
    assert block == {
        "answers": "../in put/#1: log.csv",
        "columns": columns | {"time": "timestamp", "order": "position"},
        "time_format": "elapsed",
    }
    assert found.protocol == "forecast"
    assert "Not used: [x]" in found.header


def test_without_order_the_protocol_is_completion_and_a_forecast_says_file_order(surveyed):
    assert surveyed(LOG)[0].protocol == "completion"
    assert surveyed(LOG, protocol="forecast")[1]["columns"]["order"] == "file"


def test_no_answers_means_a_simulation(surveyed):
    assert surveyed()[1] == {"needs": ["simulate"]}


def test_the_preferred_eedi_half_is_taken(surveyed, eedi_folder, tmp_path):
    folder = shutil.copytree(eedi_folder, tmp_path / "eedi")
    assert surveyed(folder, half="3_4")[1]["half"] == "1_2"
    shutil.copy(folder / "train_data/train_task_1_2.csv", folder / "train_data/train_task_3_4.csv")
    found, block, _ = surveyed(folder, half="3_4")
    assert (block["half"], found.protocol) == ("3_4", "completion")
    assert "Not found: metadata/answer_metadata_task_3_4.csv" in found.header
    assert surveyed(folder)[1]["test"] == "../eedi/test.csv"


def test_a_wide_sheet_is_recognised(surveyed, write):
    sheet = "Item 1,Item 2,Item 3,gender,major,total\nA,B,C,0,1,3\nB,B,A,1,0,1\n"
    _, block, log = surveyed(sheet, questions=write("key\nA\nB\nC\n"))
    assert block["wide"] == ["Item 1", "Item 2", "Item 3"]
    assert log.answers["correct"].to_list() == [1, 1, 1, 0, 1, 0]
    assert surveyed("Name,Q1,Q2,Q3,passed\nAl,1,0,1,1\nBo,0,0,1,0\n")[1]["wide"] == ["Q1", "Q2", "Q3"]


@pytest.mark.parametrize(
    ("header", "cell", "role"),
    [
        ("time", lambda n: n * 7 % 5 + 1, "time"),
        ("timestamp", lambda n: 0, "time"),
        ("response", lambda n: f"word {n}", "option"),
        ("confidence", lambda n: "high", "confidence"),
    ],
)
def test_columns_that_only_sound_right_are_set_aside(surveyed, header, cell, role):
    text = f"student,question,correct,{header}\n" + "".join(f"a,{n},{n % 2},{cell(n)}\n" for n in range(30))
    assert surveyed(text)[1]["columns"][role] is None


def test_date_and_time_columns_are_joined(surveyed):
    log = surveyed("student,question,correct,Date,Time\na,1,1,13/04/2020,2:00 PM\na,2,0,13/04/2020,9:30 AM\n")[2]
    assert log.answers["time"].diff()[1] == 4.5 * 3600


def test_any_text_survives_quoting():
    rng = random.Random(0)
    pieces = [*"a1 :#-'\"\\{[,&*!|>%@`\n\t~.é\x85\u2028\x7f😀", "null", "no", "1e3", "../", "1_2"]
    for _ in range(300):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 3)))
        assert YAML(typ="safe").load(f"a: {quote(text)}\nb: {quote([text])}") == {"a": text, "b": [text]}


@pytest.mark.parametrize(
    ("text", "flag", "remedy"),
    [
        (LOG.replace("user_id", "Kind"), "--column ROLE=HEADER", ["--column", "student=Kind"]),
        (LOG.replace(",1\n", ",7\n"), "--pass-mark", ["--pass-mark", "5"]),
        (
            "user,item,correct,date\na,1,1,03/04/2020\na,2,0,05/04/2020\n",
            "--time-format",
            ["--time-format", "day_first"],
        ),
    ],
)
def test_init_says_what_to_pass(cli, write, tmp_path, text, flag, remedy):
    command = ["init", tmp_path / "project", "--answers", write(text)]
    code, output = cli(*command)
    assert (code, flag in output, (tmp_path / "project").exists()) == (1, True, False)
    assert cli(*command, *remedy)[0] == 0


def test_init_never_replaces_a_file(cli, write, tmp_path):
    command = ["init", tmp_path, "--answers", write(LOG)]
    assert cli(*command)[0] == cli(*command)[0] == 0
    mine = write("# mine", "stages.yaml")
    code, output = cli(*command)
    assert (code, "already exists" in output, mine.read_text()) == (1, True, "# mine")


def test_an_unknown_preset_offers_the_nearest(cli, tmp_path):
    assert "Did you mean 'default'" in cli("init", tmp_path, "--preset", "defalt")[1]
