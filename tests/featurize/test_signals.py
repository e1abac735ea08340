"""Signals, pace and problem sets against plain loops, and the blocks that make questions look new."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.featurize.blocks import Blocks
from pipeline.featurize.crossfit import Crossfit


def relative_to_usual(rows, values):
    known = [(question, value) for question, value in zip(rows["question"], values, strict=True) if value == value]
    overall = np.mean([value for _, value in known])
    own = {code: [value for question, value in known if question == code] for code in range(12)}
    usual = {code: (sum(each) + 3 * overall) / (len(each) + 3) for code, each in own.items()}
    spread = np.sqrt(np.mean([(value - usual[question]) ** 2 for question, value in known]))
    return (values - np.array([usual[question] for question in rows["question"]])) / spread


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_signal_history_equals_plain_loops(make_rows, node, setting, protocol):
    rows, stage = make_rows(0, 150), node("signals")
    found = stage.transform(rows, stage.fit(rows, setting(protocol)), setting(protocol))
    relative = relative_to_usual(rows, np.log1p(rows["hints"].to_numpy()))
    student, step, question = (rows[name].to_numpy() for name in ("student", "step", "question"))
    for row in range(len(rows)):
        before = (student == student[row]) & (step < step[row])
        seen = relative[before if protocol == "forecast" else student == student[row]]
        assert found["mean(hints)"][row] == pytest.approx(np.nansum(seen) / (np.isfinite(seen).sum() + 1), abs=1e-5)
        last = relative[before][-1] if before.any() else np.nan
        assert found["last(hints)"][row] == pytest.approx(last, abs=1e-5, nan_ok=True)
        if protocol == "forecast":
            same = relative[before & (question == question[row])]
            weights = 0.6 ** np.arange(len(same))[::-1] * np.isfinite(same)
            assert found["question(hints)"][row] == pytest.approx(
                np.nansum(weights * same) / (weights.sum() + 1), abs=1e-5
            )


@pytest.mark.parametrize("forecast", [False, True])
def test_a_rows_own_signals_move_none_of_its_features(make_rows, node, setting, forecast):
    log = make_rows(0, 200, hidden=0).drop("row", "wanted")
    random, unit = np.random.default_rng(0), log["student"].to_numpy() if forecast else np.arange(200)
    blocks = Blocks((np.arange(200) % 5 == 0)[unit] * 1, random.random(200)[unit], forecast, forecast, 3, 999)
    common = setting("forecast" if forecast else "completion")
    before = Crossfit([node("signals")], log, blocks, common).columns()
    moved = 0
    for row in range(3, 200, 20):
        changed = log.with_columns(log["hints"].clone().scatter(row, 1000))
        after = Crossfit([node("signals")], changed, blocks, common).columns()
        assert_frame_equal(after[row], before[row], check_exact=True)
        moved += not after.equals(before)
    assert moved >= 8


def test_pace_is_the_gap_against_the_questions_usual_one(make_rows, node, setting):
    rows, stage, common = make_rows(0, 150), node("pace", break_minutes=50), setting("forecast")
    student, time = rows["student"].to_numpy(), rows["time"].to_numpy()
    gap = np.array(
        [t - time[(student == s) & (time < t)].max(initial=-1e9) for s, t in zip(student, time, strict=True)]
    )
    expected = relative_to_usual(rows, np.log1p(np.where(gap <= 3000, gap, np.nan)))
    found = stage.transform(rows, stage.fit(rows, common), common)
    assert found["pace"].to_numpy() == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_problem_set_columns(node, setting):
    rows = pl.DataFrame({"student": [0] * 6 + [1], "step": [0, 1, 2, 2, 3, 4, 0], "question": [0, 1, 2, 3, 2, 0, 9]})
    rows = rows.with_row_index("row").with_columns(wanted=True)
    found = node("problem_sets").transform(rows, {"sets": np.array([5, 5, 7, 7])}, setting("forecast"))
    assert found.to_dict(as_series=False) == {
        "_set": [5, 5, 7, 7, 7, 5, -1],
        "_last_set": [-2, -2, 5, 5, 5, 7, -2],
        "same_set": [0, 1, 0, 0, 1, 0, 0],
        "set_position": [0, 1, 0, 0, 2, 2, 0],
    }


@pytest.mark.parametrize("ordered", [False, True])
def test_each_block_meets_its_share_of_questions_as_new(ordered):
    random = np.random.default_rng(0)
    question = random.integers(0, 200, 40_000)
    lot = random.random(200, np.float32)[question]
    blocks = Blocks(np.zeros(40_000, int), random.random(40_000), False, ordered, 10, 10**6, 0.1, lot=lot)
    new = np.zeros(40_000, bool)
    for one in map(blocks.training_pass, range(8)):
        own = one.wanted & ~np.isin(question, question[one.source])
        assert not np.isin(question[own], question[one.visible]).any()
        new |= own
    assert new[blocks.block < 8].mean() == pytest.approx(0.1, abs=0.01)
    assert len(np.unique(question[new])) > 130


def test_a_forecast_split_by_question_keeps_a_held_out_students_future_out_of_the_state():
    random = np.random.default_rng(0)
    student, question = np.arange(2_000) // 20, random.integers(0, 50, 2_000)
    draw = random.random(100, np.float32)[student]
    blocks = Blocks((question % 5 == 0) * 2, draw, True, True, 4, 10**6, by_question=True)
    passes = blocks.held_out_passes()
    assert (sum(one.wanted * 1 for one in passes) == ~blocks.train).all()
    for one in passes:
        assert not np.isin(student[one.wanted], student[one.source]).any()
        assert not (one.source & ~blocks.train).any()


def test_practice_finds_a_planted_cost_of_first_tries_and_uses_only_earlier_answers(node, setting):
    random, step = np.random.default_rng(0), np.tile(np.arange(400), 9)
    rows = pl.DataFrame({"student": np.arange(3_600) // 400, "step": step, "question": random.integers(0, 150, 3_600)})
    first = rows.select(pl.struct("student", "question").is_first_distinct()).to_series().to_numpy()
    chance = np.where(first, 0.15, 0.8)
    rows = rows.with_row_index("row").with_columns(correct=(random.random(3_600) < chance) * 1, wanted=True)
    rows = rows.with_columns(easiness=0.0, easiness_variance=0.01, slope=1.0, _expected=0.5)
    stage, common = node("practice"), setting("forecast")
    stage.calibrate(rows, common)
    found = stage.transform(rows, {}, common)["_practised"].to_numpy()
    assert np.abs(found - chance).mean() < 0.05
    flipped = rows.with_columns(correct=pl.when(pl.col("step") >= 200).then(1 - pl.col("correct")).otherwise("correct"))
    assert (stage.transform(flipped, {}, common)["_practised"].to_numpy() == found)[step <= 200].all()
