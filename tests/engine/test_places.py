"""A trained project in a folder whose name looks like a pattern, used as other programs would."""

import multiprocessing
import os
import shutil

import polars as pl
import pytest

import pipeline
from pipeline.errors import UserError


@pytest.fixture(scope="module")
def root(tmp_path_factory, cli):
    root = tmp_path_factory.mktemp("places") / "Year 9 [2024] {a,b}"
    for command in (
        ("simulate", root / "data", "--answers", 600),
        ("init", root, "--answers", root / "data", "--preset", "fast"),
        ("run", root),
    ):
        code, output = cli(*command)
        assert code == 0, output
    return root


def test_each_command_works_there(root, cli):
    first = pl.read_csv(root / "outputs/predictions.csv", glob=False)["p_correct"]
    for command in (
        ("run", root, "--set", "ability.slopes=false"),
        ("compare", root),
        ("check", root),
        ("mastery", root, "-o", root / "mastery [1].csv"),
        ("rollback", root),
        ("clean", root),
        ("predict", root, root / "data/test.csv", "-o", root / "scored.parquet"),
    ):
        code, output = cli(*command)
        assert code == 0, output
    assert (pl.read_parquet(root / "scored.parquet", glob=False)["p_correct"] - first).abs().max() < 1e-6


@pytest.mark.parametrize("name", ["data/train_data/train_task_1_2.csv", "stages.yaml", "outputs/model/model.json"])
def test_predict_writes_over_nothing_that_the_project_reads(root, cli, name):
    before = (root / name).read_bytes()
    code, output = cli("predict", root / "outputs/model", root / "data/test.csv", "-o", root / name)
    assert (code, (root / name).read_bytes()) == (1, before)
    assert "Give another name" in output


def test_a_copy_loads_until_one_byte_of_it_changes(root, tmp_path):
    copy = shutil.copytree(root / "outputs/model", tmp_path / "copy")
    assert pipeline.load(copy).predict(root / "data/test.csv")["p_correct"].std() > 0.05
    array = max(copy.rglob("*.npy"), key=os.path.getsize)
    array.write_bytes(array.read_bytes()[:-1] + bytes([array.read_bytes()[-1] ^ 1]))
    with pytest.raises(UserError, match="damaged"):
        pipeline.load(copy)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_predicting_in_a_forked_child_says_what_to_do(root):
    model, forking = pipeline.load(root), multiprocessing.get_context("fork")

    def child():
        with pytest.raises(UserError, match="after the fork"):
            model.predict(root / "data/test.csv")

    (process := forking.Process(target=child)).start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0
