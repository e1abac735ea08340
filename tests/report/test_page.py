import json
import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

SIMULATED = """
version: 1
protocol: completion
data: {needs: [simulate]}
split: {folds: 2, blocks: 2}
stages:
  simulate: {answers: 4000}
  attributes: {}
  ability: {sweeps: 3, calibration_rows: 0}
  meta: {targets: [correct, option], offset: ability, models: {lightgbm: {rounds: 10}, linear: {}}}
  stack: {needs: [meta], models: [linear]}
"""
OWN = """
version: 1
protocol: forecast
data: {answers: log.csv}
split: {folds: 1, blocks: 2, holdout: 0.4}
stages:
  attributes: {}
  meta: {models: [linear]}
  stack: {needs: [meta], models: []}
"""
MARKUP = {
    "subject": "<script>alert(1)</script>",
    "class": '<img src=x onerror="alert(2)">',
    "gender": "<u>{{ 7 * 7 }}",
}


class Page(HTMLParser):
    """The tags, attributes, text and table rows that a browser would find."""

    def __init__(self, project):
        super().__init__()
        self.tags, self.attributes, self.words, self.rows, self._in_row = set(), [], [], [], False
        self.feed((project / "outputs/report.html").read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs
        if tag == "tr":
            self.rows.append([])
            self._in_row = True

    def handle_endtag(self, tag):
        self._in_row &= tag != "tr"

    def handle_data(self, data):
        self.words.append(data)
        if self._in_row and data.strip():
            self.rows[-1].append(data.strip())

    def row(self, *start):
        return next(row for row in self.rows if tuple(row[: len(start)]) == start)


def run(cli, folder, config, *options):
    (folder / "stages.yaml").write_text(config)
    code, output = cli("run", folder / "stages.yaml", *options)
    assert code == 0, output
    return Page(folder)


def write_log(folder, students=100):
    random = np.random.default_rng(0)
    student, question = np.divmod(np.arange(students * 10), 10)
    log = pl.DataFrame(
        {
            "student": [None, *(f"pupil-{number}" for number in student[1:])],
            "question": question,
            "correct": (random.random(len(student)) < expit((question - 4) / 3)).astype(int),
            "position": question,
            "subject": np.where(question % 2, MARKUP["subject"], "Shape"),
            "class": np.where(student % 2, MARKUP["class"], "7B"),
            "gender": np.where(student < students / 2, MARKUP["gender"], "girl"),
        }
    )
    log.write_csv(folder / "log.csv")


@pytest.fixture(scope="module")
def simulated(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    return run(cli, folder, SIMULATED), folder / "outputs"


@pytest.fixture(scope="module")
def own(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_log(folder)
    return run(cli, folder, OWN)


def test_a_small_log_reports_stack_average_best_single_and_baselines_with_intervals(simulated):
    page, outputs = simulated
    models = json.loads((outputs / "metrics.json").read_text())["models"]["correct"]
    assert {"stack", "average", "meta.linear", "ability_logit", "question_mean", "rasch"} <= models.keys()
    for name, scores in models.items():
        row = page.row(name, next(row[1] for row in page.rows if row[0] == name and "served" not in row[1]))
        for metric, value, interval in zip(("log_loss", "auc", "accuracy"), row[2:8:2], row[3:8:2], strict=True):
            low, high = map(float, interval.split(" to "))
            assert low < float(value) < high
            assert float(value) == pytest.approx(scores[metric], abs=6e-5)


def test_the_best_single_model_is_picked_on_tune_rows(simulated):
    page, _ = simulated
    singles = [row for row in page.rows if len(row) == 12 and row[1].startswith(("tier 2", "latent"))]
    (best,) = (row for row in singles if "best single" in row[1])
    assert float(best[9]) == min(float(row[9]) for row in singles)


def test_the_page_has_every_part_and_loads_nothing(simulated):
    page, outputs = simulated
    for part in ("answers are simulated", "completion", "which option is chosen", "By family", "Pupil premium", "ROC"):
        assert part in page.text
    stages = {stage["name"] for stage in json.loads((outputs / "run.json").read_text())["stages"]}
    assert {row[0] for row in page.rows if row[-1].endswith(" s")} == stages - {"report"}
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert links
    assert all(("id", link.removeprefix("#")) in page.attributes for link in links)
    assert not re.search(r"\b(nan|None)\b|url\(|@import", page.text)


def test_repairs_are_listed_and_real_data_is_not_called_simulated(own):
    assert own.row("Rows of answers with no student, dropped")[1:] == ["1", "line 2"]
    assert "simulated" not in own.text
    assert "forecast" in own.text
    students = re.search(r"held-out answers from (\d+) students", " ".join(own.text.split()))[1]
    assert own.row("0")[1:3] == [students, students]


def test_markup_stays_text_and_no_student_is_named(own):
    assert not own.tags & {"script", "img", "u"}
    assert {row[0] for row in own.rows} >= set(MARKUP.values())
    assert "pupil-" not in own.text


def test_demographics_can_be_left_out(cli, tmp_path, own):
    write_log(tmp_path)
    page = run(cli, tmp_path, OWN, "--set", "demographics=false")
    for word in ("Gender", "girl", "given(gender)"):
        assert word in own.text
        assert word not in page.text
    assert page.row("7B")


def test_a_tiny_holdout_has_no_intervals_or_groups(cli, tmp_path):
    write_log(tmp_path, students=8)
    page = run(cli, tmp_path, OWN)
    assert "Intervals need 5 students" in page.text
    assert "girl" not in page.text
    assert not re.search(r"\d\.\d+ to ", page.text)


def test_under_ten_students_are_enough_for_subjects_but_not_for_groups(cli, tmp_path):
    write_log(tmp_path, students=22)
    page = run(cli, tmp_path, OWN)
    assert 5 <= int(page.row("Shape")[2]) < 10
    assert "girl" not in page.text


def test_a_folder_from_the_simulate_command_is_called_simulated(cli, tmp_path):
    assert cli("simulate", tmp_path / "made", "--answers", 600)[0] == 0
    assert "answers are simulated" in run(cli, tmp_path, OWN.replace("log.csv", "made")).text
