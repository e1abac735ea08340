import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.ocd import PATIENT, dense_log, order_gain
from pipeline import load
from pipeline.errors import UserError
from pipeline.files import read_json
from pipeline.planning import load_project, run_project
from pipeline.training.learners import Batch, Job, ocd
from pipeline.training.learners._ocd_inputs import Windows
from pipeline.training.metrics import log_loss

EXAMPLE = Path(__file__).parents[2] / "examples" / "ocd" / "stages.yaml"
TINY = {"embedding": 8, "channels": 8, "hidden": 16, "depth": 1, "dropout": 0.1, "learning_rate": 0.02, "epochs": 3}


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copy(EXAMPLE, tmp_path))


def batch(rows, seed):
    """Three candidates a row. The one picked is the option in the last slot."""
    random = np.random.default_rng(seed)
    codes = np.hstack([random.integers(0, high, (rows, count)) for high, count in ((20, 10), (3, 9), (2, 9))])
    x = np.column_stack([codes.repeat(3, axis=0), np.tile(np.arange(3), rows)]).astype(np.float32)
    return Batch(x, (x[:, -1] == x[:, 18]).astype(np.int8), np.full(len(x), -np.log(2), np.float32))


def fitted(folder, seed=0, train=None, **params):
    folder.mkdir(exist_ok=True)
    job = Job(folder, ocd.inputs("option", ocd.WINDOW), seed, 1)
    ocd.fit(train or batch(1500, 0), batch(200, 1), ocd.Params(**TINY | {"batch_size": 64} | params), job)
    return ocd.load(folder, 1)


def test_each_distinct_row_is_one_window():
    x = batch(2, 0).x[[0, 1, 2, 0, 1, 2, 0, 4, 5]]
    windows = Windows.of(x)
    assert windows.row.tolist() == [0, 0, 0, 1, 1, 1, 2, 3, 3]
    np.testing.assert_array_equal(np.column_stack([windows.codes[windows.row], windows.output]), x)


def test_the_default_network_has_the_papers_layers(torch):
    from pipeline.training.learners._ocd_network import Network

    network = Network(ocd.Params(), codes=5, known=5, options=4, outputs=4)
    shapes = [tuple(weights.shape) for weights in network.parameters() if weights.ndim > 1]
    convolutions = [(256, 256, width) for width in (2, 3, 4) for _ in range(3)]
    assert shapes == [(6, 388), (256, 428 + 20), (256, 256), *convolutions, (388, 256), (128, 776), (4, 128)]


def test_it_learns_from_a_slots_place_and_scores_each_example_by_itself(torch, tmp_path):
    predict, test = fitted(tmp_path, epochs=6), batch(400, 2)
    logits = predict(test.x, test.offset)
    assert log_loss(test.y, test.offset + logits) < 0.5 * log_loss(test.y, test.offset)
    alone = [predict(test.x[[row]], test.offset[[row]])[0] for row in (0, 4, 1199)]
    np.testing.assert_allclose(alone, logits[[0, 4, 1199]], atol=1e-4)


def test_a_seed_repeats_and_the_process_is_left_as_it_was(torch, tmp_path):
    test, before = batch(50, 2), (torch.get_num_threads(), torch.get_rng_state().tolist())
    first, again, other = (fitted(tmp_path / str(n), seed)(test.x, test.offset) for n, seed in enumerate((0, 0, 1)))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert before == (torch.get_num_threads(), torch.get_rng_state().tolist())
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".npy"}


def test_unknown_questions_are_alike_and_an_empty_window_is_scored(torch, tmp_path):
    predict, x = fitted(tmp_path), batch(1, 2).x[[0] * 5]
    x[:4, 0], x[4, 1:-1] = [-2, 20, 5000, 3], -1
    logits = predict(x, np.zeros(5))
    assert logits[1:3] == pytest.approx(logits[0], abs=1e-5)
    assert logits[3] != pytest.approx(logits[0], abs=1e-5)
    assert np.isfinite(logits).all()


def test_the_offset_is_kept_when_training_only_harms(torch, tmp_path):
    train = batch(500, 0)
    predict = fitted(tmp_path, train=Batch(train.x, 1 - train.y, train.offset))
    assert not predict(train.x, train.offset).any()


def test_ordered_histories_beat_shuffled_ones_on_a_planted_effect(torch, tmp_path):
    quick = f"meta.models.ocd={PATIENT}", "meta.models.ocd.kernels=[2]", "split.holdout=0.2"
    _, gain, error = order_gain(tmp_path, dense_log(50_000, effect=5), *quick)
    assert gain > 3 * error


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_the_saved_model_scores_known_and_new_ids(torch, project, protocol):
    small = ["simulate.answers=4000", "meta.models.ocd.epochs=2", "split.folds=2", "stack.models=[linear]"]
    run = run_project(project, [f"protocol={protocol}", *small], quiet=True)
    scores = read_json(run.outputs / "metrics.json")["models"]
    assert all(np.isfinite(scores[target]["meta.ocd"]["log_loss"]) for target in ("correct", "option"))
    rows = pl.DataFrame({"UserId": ["0", "0", "new"], "QuestionId": ["1", "new b", "new a"]})
    rows = rows.with_columns(DateAnswered=pl.lit("2021-01-01 10:00:00"))
    model = load(run.outputs / "model").trained
    together, alone = (model.score(part)[1].select("^p_option.*$").to_numpy() for part in (rows, rows[:2]))
    np.testing.assert_allclose(together.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(alone, together[:2], atol=1e-5)


def test_a_missing_window_stage_is_named_before_any_work(project):
    with pytest.raises(UserError, match=r"stages.yaml:\d+.*`window: \{\}`"):
        load_project(project, ["window.enabled=false", "stages.ability={}"])


def test_planning_without_torch_names_the_extra(project):
    code = "import sys; sys.modules['torch'] = None; from pipeline.cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", code, "run", project], capture_output=True, text=True, check=False)
    assert done.returncode
    assert "`neural` extra" in done.stderr


def test_other_inputs_are_refused(project, monkeypatch):
    with pytest.raises(UserError, match="prefix"):
        ocd.inputs("correct", [f"_a{name}" for name in ocd.WINDOW])
    monkeypatch.setattr(ocd, "find_spec", lambda name: True)  # Planning only asks whether PyTorch is there.
    for override in ("stack.models=[ocd]", "select={models: [ocd]}"):
        with pytest.raises(UserError, match="kind `meta`"):
            load_project(project, [override])
