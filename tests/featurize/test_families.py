from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.featurize.blocks import Blocks
from pipeline.featurize.crossfit import Crossfit
from pipeline.featurize.discovery import BUILTIN, folders
from pipeline.featurize.family import Layout

KEYS = ["question", "student", "student+quiz", "question+confidence", "group+quiz+question"]


def blocks_for(log, seed=0, **changes):
    random = np.random.default_rng(seed)
    role, draw = random.choice([0, 1, 2], len(log), p=[0.8, 0.1, 0.1]), random.random(len(log), np.float32)
    return Blocks(role, draw, **{"forecast": False, "ordered": False, "count": 4, "max_rows": 10_000} | changes)


def described(node, rows, setting):
    state = node.fit(rows.drop_nulls("correct"), setting) if node.family.has("fit") else {}
    return node.transform(rows, state, setting)


def test_every_built_in_file_exists():
    assert {path.stem for path in folders(Path())[0].glob("*.py")} >= BUILTIN


@pytest.mark.parametrize("ordered", [False, True])
def test_cross_fitted_encodings_equal_a_plain_loop(make_rows, node, setting, ordered):
    log = make_rows(0, 200, hidden=0).drop("row", "wanted")
    blocks = blocks_for(log, ordered=ordered)
    found = Crossfit([node("target_encoding", keys=KEYS, options=True)], log, blocks, setting()).columns()
    right, second = log["correct"].to_numpy(), (log["option"] == 1).to_numpy()
    for row, block in enumerate(blocks.block):
        others = blocks.train & (blocks.block != block)
        source = blocks.block > block if ordered else others
        for key in KEYS:
            same = np.all([log[name].eq_missing(log[name][row]).to_numpy() for name in key.split("+")], axis=0)
            same &= others if "student" in key else source
            for name, y in ((f"right({key})", right), (f"chose({key})@1", second)):
                prior = y[source].mean() if source.any() else 1 / (2 if y is right else 3)
                assert found[name][row] == pytest.approx((y[same].sum() + 5 * prior) / (same.sum() + 5), abs=1e-5)
            assert found[f"count({key})"][row] == pytest.approx(same.sum() * 300 / max(source.sum(), 1), rel=1e-5)


@pytest.mark.parametrize(("seed", "max_rows"), [(1, 10**6), (2, 20_000)])
def test_one_pass_equals_the_engines_loop(make_rows, node, setting, seed, max_rows):
    log = make_rows(seed, 40_000, hidden=0).drop("row", "wanted")
    crossfit = Crossfit(
        [node("target_encoding", keys=KEYS, options=True)], log, blocks_for(log, seed, max_rows=max_rows), setting()
    )
    assert crossfit.has_one_pass
    assert_frame_equal(crossfit.columns(), crossfit.columns(one_pass=False))


def test_one_pass_allows_students_who_are_neither_trained_on_nor_described(make_rows, node, setting):
    log = make_rows(0, 900, hidden=0).drop("row", "wanted")
    student = log["student"].to_numpy()
    role, draw = np.clip(student - 3, 0, 2).astype(np.int8), (student / 9).astype(np.float32)
    blocks = Blocks(role, draw, forecast=False, ordered=False, count=10, max_rows=400)
    crossfit = Crossfit([node("target_encoding")], log, blocks, setting())
    assert crossfit.has_one_pass
    assert not blocks.sampled[student == 8].any()
    assert_frame_equal(crossfit.columns(), crossfit.columns(one_pass=False))


def test_the_row_cap_limits_described_rows_but_not_statistics(make_rows, node, setting):
    log = make_rows(0, 2_000, hidden=0).drop("row", "wanted")
    blocks = blocks_for(log, max_rows=100)
    found = Crossfit(
        [node("target_encoding", keys=["group"])], log, blocks, setting(train_rows=int(blocks.train.sum()))
    ).columns()
    assert np.bincount(blocks.role[blocks.sampled]).tolist() == [100, 50, 50]
    held_out = found.filter(~blocks.train[blocks.sampled])
    assert held_out["count(group)"].unique().sum() == blocks.train.sum()


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
@pytest.mark.parametrize("kind", ["time", "history"])
def test_declared_columns_are_the_ones_made(make_rows, node, setting, kind, protocol):
    rows, family = make_rows(0).with_columns(birth=-3e8), node(kind)
    declared = family.family.call("provides", layout=Layout(frozenset(rows.columns), True, protocol))
    assert set(described(family, rows, setting(protocol)).columns) == set(declared)


def test_history_equals_plain_loops(make_rows, node, setting):
    rows, lists = make_rows(0, 120), [{0, 1, 3}, {0, 2}, {3}]
    found = described(node("history"), rows, setting())
    for row, columns in zip(rows.iter_rows(named=True), found.iter_rows(named=True), strict=True):
        before = rows.filter(pl.col("student") == row["student"], pl.col("time") < row["time"])
        assert columns["position"] == len(before)
        assert columns["quiz_position"] == before["quiz"].eq_missing(row["quiz"]).sum()
        assert columns["questions_so_far"] == before["question"].n_unique()
        assert columns["groups_so_far"] == before["group"].n_unique()
        assert columns["subjects_so_far"] == len(set().union(*(lists[tags] for tags in before["tags"])))
        assert columns["_previous_question"] == (before["question"][-1] if len(before) else -1)


def test_time_columns(node, setting):
    stamps = [datetime(2019, 9, 30, 14, minute, tzinfo=UTC).timestamp() for minute in (0, 0, 5, 50)]
    born = datetime(2007, 10, 1, tzinfo=UTC).timestamp()
    rows = pl.DataFrame({"row": range(4), "student": [0] * 4, "step": [0, 0, 1, 2], "time": stamps}).with_columns(
        birth=born, wanted=True
    )
    found = described(node("time"), rows, setting()).fill_nan(None)
    assert found.select("weekday", "hour", "day", "week_of_month", "age").row(0) == (0, 14, 30, 6, 12)
    assert found["gap"].to_list() == [None, None, 300, 2700]
    assert found["next_gap"].to_list() == [300, 300, 2700, None]
    assert found.select("session", "session_position").rows() == [(0, 0), (0, 0), (0, 2), (1, 0)]


def test_subject_summaries_equal_a_plain_loop(make_rows, node, setting):
    rows, lists = (
        make_rows(0, 100).with_columns(tags=pl.when(pl.col("question") > 0).then("tags")),
        [[0, 1, 3], [0, 2], [3]],
    )
    found, seen = described(node("subject_tree"), rows, setting()), rows.drop_nulls("correct")
    assert len(found) == len(rows)
    for row, columns in zip(rows.iter_rows(named=True), found.iter_rows(named=True), strict=True):
        if row["tags"] is None:
            assert columns["subjects"] == 0
            assert np.isnan(columns["mean(subject)"])
            continue
        own, encoded = seen.filter(pl.col("student") == row["student"]), []
        for subject in lists[row["tags"]]:
            results = own.filter(pl.col("tags").is_in([code for code in range(3) if subject in lists[code]]))["correct"]
            encoded.append((results.sum() + 5 * seen["correct"].mean()) / (len(results) + 5))
        for name, summary in {"mean": np.mean, "std": np.std, "min": min, "max": max, "sum": sum}.items():
            assert columns[f"{name}(student+subject)"] == pytest.approx(summary(encoded), abs=1e-5)
        assert (columns["depth"], columns["ancestor_1"]) == [(2, 1), (1, 2), (2, 1)][row["tags"]]


def test_streaks_are_those_before_the_row(node, setting):
    rows = pl.DataFrame(
        {"row": range(6), "student": [0] * 5 + [1], "step": [0, 1, 2, 2, 3, 0], "correct": [1, 1, 0, 0, 1, 1]}
    )
    found = described(node("streaks"), rows.with_columns(question=0, wanted=True), setting("forecast"))
    assert found["streak"].to_list() == [None, 1, 2, 2, -2, None]


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_similar_questions_equal_a_plain_loop(make_rows, node, setting, protocol):
    rows, family = (
        make_rows(0, 150).with_columns(wanted=pl.col("student") % 3 != 1),
        node("similar_questions", neighbours=4),
    )
    state = family.fit(rows.drop_nulls("correct"), setting(protocol))
    similar = state["similar"]
    found = family.transform(rows, state, setting(protocol))["similar_questions_loosely"]
    for row, value in zip(rows.filter("wanted").iter_rows(named=True), found, strict=True):
        own = rows.drop_nulls("correct").filter(
            pl.col("student") == row["student"], (pl.col("step") < row["step"]) | (protocol == "completion")
        )
        weights = dict(zip(similar["found"][row["question"]], similar["weights"][row["question"], :, 0], strict=True))
        weight, p = np.array([weights.get(question, 0) for question in own["question"]]), own["_expected"].to_numpy()
        assert value == pytest.approx(weight @ (own["correct"].to_numpy() - p) / (weight @ (p * (1 - p)) + 1), abs=1e-5)


def test_classmates_leave_the_student_out(make_rows, node, setting):
    rows = make_rows(0, 100)
    found = described(node("classmates"), rows, setting())["classmates(group)"]
    for row, value in zip(rows.iter_rows(named=True), found, strict=True):
        others = rows.drop_nulls("correct").filter(pl.col("group") == row["group"], pl.col("student") != row["student"])
        p = others["_expected"].to_numpy()
        assert value == pytest.approx((others["correct"].to_numpy() - p).sum() / (p @ (1 - p) + 2), abs=1e-5)


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
@pytest.mark.parametrize("kind", sorted(BUILTIN))
def test_every_fit_accepts_an_empty_source(make_rows, node, setting, kind, protocol):
    rows, family = make_rows(0, 60).with_columns(_typical=pl.col("_expected")), node(kind)
    rows = rows.drop("_expected", "_typical", "ability", "easiness") if kind == "ability" else rows
    if family.family.has("calibrate"):
        family.calibrate(rows.drop_nulls("correct"), setting(protocol))
    state = family.fit(rows.clear(), setting(protocol)) if family.family.has("fit") else {}
    assert len(family.transform(rows, state, setting(protocol))) == len(rows) or kind == "text"
    family.sharing(state, setting(protocol))


def test_a_new_id_is_ranked_where_it_would_have_been(make_rows, node, setting):
    rows, family, before = make_rows(0, 3), node("attributes"), setting()
    ids = {**before.catalog.ids, "question": pl.Series([*before.catalog.ids["question"], "4b", "40"])}
    scoring = replace(before, catalog=replace(before.catalog, ids=ids))
    found = family.transform(rows.with_columns(question=pl.Series([2, 12, 13])), family.fit(rows, before), scoring)
    assert found["rank(question)"].to_list() == [2, 5, 12]
