import numpy as np
import polars as pl
import pytest

from pipeline.data.ordering import arrange
from pipeline.featurize.index import Index
from pipeline.featurize.similarity import nearest, parts_of, residual_matrix
from pipeline.featurize.state import load_state, save_state
from pipeline.featurize.sums import fit_sums, read_sums
from pipeline.featurize.view import View


def matching(rows, row, key):
    return np.all([rows[name].eq_missing(rows[name][row]).to_numpy() for name in key], axis=0)


@pytest.mark.parametrize("distinct", [1, 50, 10**6])
def test_index_codes_count_up_in_order_of_appearance(distinct):
    random = np.random.default_rng(distinct)
    columns = [
        random.integers(-distinct, distinct, 100_000).astype(np.int32),
        random.integers(0, 3, 100_000).astype(np.int32),
    ]
    for column in columns:
        column.flags.writeable = False
    index, codes = Index.build(columns)
    seen = {}
    assert codes.tolist() == [
        seen.setdefault(pair, len(seen)) for pair in zip(*map(np.ndarray.tolist, columns), strict=True)
    ]
    assert (index.compact().find(columns) == codes).all()
    swapped = [seen.get(pair, -1) for pair in zip(columns[1].tolist(), columns[0].tolist(), strict=True)]
    assert index.find(columns[::-1]).tolist() == swapped


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("key", [(), ("quiz",), ("question", "confidence")])
def test_passes_over_a_student_equal_plain_loops(make_rows, seed, key):
    rows = make_rows(seed, 150)
    view, step, values = View(rows), rows["step"].to_numpy(), np.random.default_rng(seed).random((150, 1))
    total, earlier, later = view.total(values, *key), view.earlier(values, *key, keep=0.5), view.later(values, *key)
    previous, following = view.previous(*key), view.following(*key)
    for row in range(150):
        same = matching(rows, row, ("student", *key))
        before, after = np.flatnonzero(same & (step < step[row])), np.flatnonzero(same & (step > step[row]))
        assert total[row, 0] == pytest.approx(values[same].sum(), rel=1e-5)
        assert earlier[row, 0] == pytest.approx(values[before[::-1], 0] @ 0.5 ** np.arange(len(before)), rel=1e-5)
        assert later[row, 0] == pytest.approx(values[after].sum(), rel=1e-5)
        assert (previous[row], following[row]) == (max(before, default=-1), min(after, default=-1))


@pytest.mark.parametrize("key", [["group"], ["quiz", "question"]])
@pytest.mark.parametrize("dtype", [np.float32, bool])
def test_under_forecast_class_sums_hold_only_earlier_answers(make_rows, key, dtype):
    rows = make_rows(0, 50)
    view, values = View(rows), np.random.default_rng(0).integers(3, size=(50, 1)).astype(dtype)
    sums = read_sums(view, key, values, fit_sums(view, key, values, "forecast"), "forecast")
    for row in range(50):
        fair = matching(rows, row, key) & (rows["time"] < rows["time"][row]).to_numpy()
        fair &= ~matching(rows, row, ["student"]) | ("question" in key)
        assert sums[row, 0] == pytest.approx(values[fair].sum(), abs=1e-4)


def test_a_busy_dated_key_lags_a_little_and_never_counts_the_present(make_rows):
    rows = make_rows(0, 5_000).with_columns(group=0, time=pl.int_range(pl.len()).shuffle(0) // 2 * 1.0)
    rows = arrange(rows.with_columns(time=pl.when(pl.col("time") < 2_490).then("time")))
    view, values, time = View(rows), np.ones((5_000, 1), bool), rows["time"].to_numpy()
    state = fit_sums(view, ["group"], values, "forecast")
    counts, timed = read_sums(view, ["group"], values, state, "forecast")[:, 0], ~np.isnan(time)
    exact = ((time < time[:, None]) & (view.student != view.student[:, None])).sum(axis=1)
    assert (counts <= exact)[timed].all()
    assert (counts >= 0.9 * exact - 2)[timed].all()
    assert len(state["all"]["times"]) < 130
    later = View(rows.head(1).with_columns(student=99, time=1e6))
    assert read_sums(later, ["group"], values[:1], state, "forecast")[0, 0] == timed.sum()


def test_nearest_equals_the_dense_calculation(make_rows):
    view = View(make_rows(0, 70))
    matrix = residual_matrix(view, view.student, (9, 12))
    dense, met = matrix.toarray(), (matrix.toarray() != 0).astype(float)
    near = nearest(parts_of(matrix), np.arange(9), parts_of(matrix.T.tocsr()), met.sum(axis=1), 3, 10_000)
    cosine = met @ met.T / np.sqrt(np.outer(met.sum(axis=1), met.sum(axis=1)))
    np.fill_diagonal(cosine, 0)
    assert np.sort(near.cosine) == pytest.approx(np.sort(cosine)[:, -3:], abs=1 / 256)
    assert near.agreement == pytest.approx(
        np.take_along_axis(dense @ dense.T / (met @ met.T + 20), near.found, 1), abs=1e-5
    )


def test_state_survives_saving(tmp_path):
    state = {
        "a/b": {"table": pl.DataFrame({"x": [1, None]}), "array": np.eye(2)},
        "number": np.float32(0.5),
        "none": None,
    }
    save_state(state, tmp_path / "state")
    loaded = load_state(tmp_path / "state")
    assert loaded["a/b"]["table"].equals(state["a/b"]["table"])
    assert (loaded["a/b"]["array"] == np.eye(2)).all()
    assert (loaded["number"], loaded["none"]) == (0.5, None)
