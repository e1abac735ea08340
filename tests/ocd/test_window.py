from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.data.catalog import Catalog
from pipeline.featurize.audit import Audit
from pipeline.featurize.blocks import Blocks
from pipeline.featurize.stage import CommonArguments, FeatureStage

FAMILY = Path(__file__).parents[2] / "features" / "window.py"
DAY, KNOWN = 86_400, 10_000
PROTOCOLS = ("completion", "forecast")


def made_log(seed):
    """Histories of 1 to 80 answers, with ties, long gaps and missing quizzes. A row's question is its position."""
    random = np.random.default_rng(seed)
    student = np.repeat(np.arange(30), [1, 2, 9, 10, 11, *random.integers(1, 80, 25)])
    count = len(student)
    quiz = random.integers(-1, random.integers(1, 8, 30)[student])
    return pl.DataFrame({
        "student": student.astype(np.int32),
        "question": np.arange(count, dtype=np.int32),
        "time": random.choice([0, 60, 8 * DAY], count, p=[0.3, 0.66, 0.04]).cumsum().astype(float),
        "quiz": pl.Series(quiz, dtype=pl.Int32).replace(-1, None),
        "correct": random.integers(0, 2, count, np.int8),
        "option": random.integers(0, 4, count, np.int8),
    }).with_columns(step=pl.col("time").rank("dense").over("student").cast(pl.Int32) - 1)  # fmt: skip


def window(protocol, shuffle=False):
    sizes = {"question": KNOWN, "quiz": 8, "option": 4}
    ids = {name: pl.int_range(size, eager=True).cast(pl.String) for name, size in sizes.items()}
    catalog = Catalog(ids, *[np.zeros(0, np.int32)] * 4, pl.Series(dtype=pl.String), False)
    node = FeatureStage.load("window", {"shuffle": shuffle}, FAMILY)
    setting = CommonArguments(catalog, protocol, 1000)
    node.calibrate(made_log(0), setting)
    return node, setting


def described(log, protocol, shuffle=False):
    node, setting = window(protocol, shuffle)
    return node.transform(log.with_row_index("row").with_columns(wanted=True), {}, setting)


def slots(columns, field="question"):
    return columns.select(f"^_window_{field}_\\d$").to_numpy()


def plain_runs(history):
    def quiz_of(row):
        return -1 if row["quiz"] is None else row["quiz"]

    runs = []
    for _, members in groupby(sorted(history, key=quiz_of), quiz_of):
        quiz = list(members)
        for number, row in enumerate(quiz):
            if number == 0 or (len(quiz) >= 10 and row["time"] - quiz[number - 1]["time"] > 7 * DAY):
                runs.append([])
            runs[-1].append(row["question"])
    return sorted(runs, key=lambda run: len(run) >= 10)


def plain_completion(history):
    runs, block, found = plain_runs(history), [], {}
    for run in runs:
        block = block + run
        if len(block) >= 10:
            found |= {row: block[:10] if place < 10 else block[place - 9 : place] for place, row in enumerate(block)}
            block = []
    found |= dict.fromkeys(block, [row for run in runs for row in run][-10:])
    return [[other for other in found[row] if other != row] for row in sorted(found)]


def plain_forecast(history):
    return [[other["question"] for other in history if other["step"] < row["step"]][-9:] for row in history]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("protocol", "plain"), [("completion", plain_completion), ("forecast", plain_forecast)])
def test_windows_match_a_plain_loop(protocol, plain, seed):
    log = made_log(seed)
    log = log.with_columns(pl.when(pl.col("question") % 7 > 0).then(pl.col("correct", "option")))
    columns = described(log, protocol)
    expected = [row for history in log.partition_by("student") for row in plain(history.to_dicts())]
    expected = np.array([[-1] * (9 - len(row)) + row for row in expected])
    np.testing.assert_array_equal(slots(columns), expected)
    for field in ("option", "correct"):
        np.testing.assert_array_equal(slots(columns, field), np.append(log[field].fill_null(-1), -1)[expected])
    assert all(name.startswith("_") for name in columns.columns)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shuffled_slots_are_different_answers_from_all_of_the_allowed_history(protocol):
    log, places = made_log(0), []
    student, step = log["student"].to_numpy(), log["step"].to_numpy()
    for row, drawn in enumerate(slots(described(log, protocol, shuffle=True))):
        visible = step < step[row] if protocol == "forecast" else np.arange(len(log)) != row
        allowed, drawn = np.flatnonzero((student == student[row]) & visible), drawn[drawn >= 0]
        assert len(set(drawn) & set(allowed)) == len(drawn) == min(9, len(allowed))
        places += [(np.searchsorted(allowed, one) + 0.5) / len(allowed) for one in drawn[-1:]]
    assert np.mean(places) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_ids_first_met_at_scoring_time_share_one_code(protocol, shuffle):
    def with_new_ids(sign):
        new = (pl.col(name) * sign + 2 * KNOWN for name in ("question", "quiz"))
        return described(made_log(0).with_columns(new), protocol, shuffle)

    assert with_new_ids(1).equals(with_new_ids(-1))
    assert with_new_ids(1)["_window_question"].n_unique() == 1


def audit_of(protocol, shuffle):
    log, (node, setting), random = made_log(1), window(protocol, shuffle), np.random.default_rng(0)
    unit = log["student"].to_numpy() if protocol == "forecast" else np.arange(len(log))
    role, draw = random.choice(3, len(log), p=[0.7, 0.15, 0.15]), random.random(len(log), np.float32)
    forecast = protocol == "forecast"
    return Audit([node], log, Blocks(role[unit], draw[unit], forecast, forecast, 2, 10**6), setting)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_leak_audit_passes(protocol, shuffle):
    assert not list(audit_of(protocol, shuffle).findings())


def test_the_audit_would_catch_completion_windows_under_forecast():
    audit = audit_of("forecast", False)
    findings = replace(audit, common=replace(audit.common, protocol="completion")).findings()
    assert any("later or simultaneous" in finding.problem for finding in findings)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("wanted", [[], [0, 5, 400]])
def test_a_row_gets_the_same_window_whichever_rows_are_wanted(protocol, shuffle, wanted):
    node, setting = window(protocol, shuffle)
    rows = made_log(0).with_row_index("row").with_columns(wanted=pl.col("row").is_in(wanted))
    assert node.transform(rows, {}, setting).equals(described(made_log(0), protocol, shuffle).filter(rows["wanted"]))
