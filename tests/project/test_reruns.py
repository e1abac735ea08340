import gc
import os
import subprocess
import sys

import pytest

import pipeline
from pipeline.featurize.crossfit import Crossfit

TRAINER = {"columns", "meta", "stack", "metrics", "model", "predictions", "report"}
FEATURE = """\
import polars as pl
from ._util import bump
LABELS = False
def transform(rows):
    return rows.select("row", bumped=bump(pl.col("question")))
"""


@pytest.fixture
def built(project):
    made = project()
    made.write("features/_util.py", "SCALE = 1\ndef bump(x):\n    return x * SCALE % 7 + 1\n")
    made.write("features/a.py", FEATURE)
    assert made.run() >= TRAINER | {"a", "data", "ability"}
    return made


def test_editing_a_helper_reruns_its_feature_and_what_follows(built):
    for old, new in (("+ 1", "+ 100"), ("SCALE = 1", "SCALE = 2")):
        built.edit("features/_util.py", old, new)
        assert {"a", "meta"} <= built.run() <= TRAINER | {"a"}


def test_comments_key_order_and_file_times_rerun_nothing(built):
    built.edit("features/a.py", "LABELS = False", "# A comment.\nLABELS   =   False")
    built.edit("stages.yaml", "{sweeps: 4, calibration_rows: 0}", "{calibration_rows: 0, sweeps: 4}  # reordered")
    os.utime(built.root / "log.csv")
    assert built.run() == set()


def test_new_code_with_the_same_output_leaves_the_learners_cached(built):
    built.edit("features/_util.py", "x * SCALE", "SCALE * x")
    ran = built.run()
    assert "a" in ran
    assert not ran & {"meta", "stack", "metrics"}


def test_a_dry_run_names_the_change_and_writes_nothing(built, cli):
    built.edit("stages.yaml", "smoothing: 5", "smoothing: 9")
    before = {path: path.stat().st_mtime_ns for path in built.outputs.rglob("*")}
    code, output = cli("run", built.config, "--dry-run")
    line = next(line for line in output.splitlines() if line.strip().startswith("encodings"))
    assert code == 0
    assert "smoothing: 5.0 -> 9.0" in line
    assert {path: path.stat().st_mtime_ns for path in built.outputs.rglob("*")} == before


def test_a_flipped_label_and_a_truncated_artifact_are_both_noticed(built):
    first = built.predictions()
    for path in (built.outputs / "cache").rglob("features.parquet"):
        path.write_bytes(path.read_bytes()[:50])
    assert built.run() >= {"a", "ability", "encodings"}
    assert built.predictions().equals(first)
    text = (built.root / "log.csv").read_text()
    built.write("log.csv", text.replace(",0\n", ",1\n", 1))
    assert built.run() >= {"data", "ability", "model"}


def test_the_test_file_is_in_no_training_key(built):
    built.write("test.csv", "user_id,item_id\ns1,3\n")
    assert built.run() - {"report", "metrics"} == {"predictions"}


def test_a_run_killed_in_its_third_fold_resumes_to_the_clean_result(project):
    clean, killed = (project(split="{folds: 5, blocks: 3}") for _ in range(2))
    script = f"""
import os, pipeline.training.learners.linear as linear
from pipeline.cli import main
fit = linear.fit
linear.fit = lambda train, stop, params, job: os._exit(9) if job.seed == 2 else fit(train, stop, params, job)
main(["run", {str(killed.config)!r}, "--set", "threads=1"])
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 9
    clean.run(), killed.run()
    meta = next(stage for stage in killed.json("run.json")["stages"] if stage["name"] == "meta")
    folds = [task["status"] for task in meta["tasks"] if "/linear/" in task["name"]]
    assert folds == ["cached", "cached", "ran", "ran", "ran"]
    assert killed.predictions().equals(clean.predictions())


def test_a_cached_run_imports_no_learner_or_feature(built):
    script = f"""
import sys
from pipeline.cli import main
main(["run", {str(built.config)!r}])
print([name for name in sys.modules if name.startswith(("lightgbm", "sklearn", "polars", "numba", "_features"))])
"""
    runs = [
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True) for _ in range(2)
    ]
    assert runs[1].stdout.splitlines()[-1] == "[]"


def test_a_feature_stage_lets_go_of_the_log_as_it_ends(project):
    made = project()
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Crossfit for each in gc.get_objects())
        pipeline.run(made.config, stages=["encodings"], quiet=True)
        assert sum(type(each) is Crossfit for each in gc.get_objects()) == before
    finally:
        gc.enable()


def test_features_do_not_depend_on_the_number_of_threads(project, log_of):
    found = []
    for threads in (1, 2):
        made = project("  ability: {sweeps: 3, calibration_rows: 0}\n  target_encoding: {}\n", log_of(2_400))
        command = [sys.executable, "-m", "pipeline", "run", made.config, "--set", f"threads={threads}"]
        assert f"{threads} thread" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
        found.append(sorted(path.read_bytes() for path in made.outputs.rglob("features.parquet")))
    assert len(found[0]) == 2
    assert found[0] == found[1]


def test_learners_that_run_side_by_side_give_the_same_model(project):
    models = "{lightgbm: {rounds: 5}, xgboost: {rounds: 5}, catboost: {rounds: 5}, mlp: {epochs: 1}}"
    stages = f"  target_encoding: {{}}\n  meta: {{models: {models}}}\n  stack: {{needs: [meta], models: []}}\n"
    alone, beside = project(stages), project(stages)
    alone.run("threads=1"), beside.run("threads=2")
    scores = [made.json("metrics.json")["models"]["correct"] for made in (alone, beside)]
    assert [row["log_loss"] for row in scores[1].values()] == pytest.approx(
        [row["log_loss"] for row in scores[0].values()]
    )
    beside.write("features/mine.py", "def transform(rows):\n    return rows.select('row', x='question')\n")
    assert "'nothing_logit'" in beside.error("--set", "threads=2", "--set", "meta.offset=nothing_logit")
