import itertools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from pipeline.featurize.blocks import Blocks
from pipeline.featurize.nested import FOLDS, lay_out
from pipeline.planning.loading import load
from pipeline.sweep.features import found_stage
from pipeline.training.screening import Residuals, real_keys, screen_keys

STAGES = """\
  ability: {sweeps: 4, calibration_rows: 0}
  meta: {offset: ability, models: {lightgbm: {rounds: 10}}}
  stack: {needs: [meta], models: []}
"""
PLANTED = """import polars as pl
LABELS = False
def transform(rows):
    return rows.select("row", odd=(pl.col("student") + pl.col("question")) % 2)
"""
ENCODING = """import polars as pl
KEY = ({key}).alias("lot")
def fit(source):
    return {{"means": source.group_by(KEY).agg(encoded=pl.mean("correct"))}}
def transform(rows, state):
    return rows.with_columns(KEY).join(state["means"], on="lot", how="left").select("row", "encoded")
"""
UNSEEDED = """def transform(rows):
    import numpy as np
    return rows.select("row", peek=np.random.default_rng().random(len(rows)))
"""
RANDOM_KEY = 'pl.struct("student", "question").hash(1) % 40'
PLANTED_KEY = '(pl.col("student") + pl.col("question")) % 2'


def planted(log_of):
    """Two columns, `a` and `b`, that matter only together, and that mirror the parity of the codes."""
    log, random = log_of(students=200, questions=40, each=40), np.random.default_rng(5)
    a, b = log["user_id"].str.slice(1).cast(int).to_numpy() % 2, log["item_id"].to_numpy() % 2
    redrawn = (a != b) & (random.random(len(log)) < 0.5)
    return log.with_columns(a=a, b=b, c=random.integers(4, size=len(log)), correct=np.where(redrawn, 1, log["correct"]))


@pytest.fixture(scope="module", params=[("completion", 1), ("forecast", 2)])
def trained(request, project, log_of):
    protocol, folds = request.param
    made = project(STAGES, planted(log_of), protocol, f"{{folds: {folds}, blocks: 5}}")
    made.run()
    return made


def attempt(made, name, source, *arguments):
    made.write(f"features/{name}.py", source)
    code, output = made.cli("try-feature", made.config, name, *arguments)
    assert code == 0, output
    return made.json(f"tried/{name}.json"), output


def test_a_useful_feature_helps_and_nothing_is_retrained_or_published(trained):
    def published():
        files = [path for path in trained.outputs.rglob("*") if not {"cache", "tried"} & set(path.parts)]
        return {path: path.read_bytes() for path in files if path.is_file()}

    before = published()
    trained.write("features/draft.py", "this is not Python yet")
    for name, source in {"odd": PLANTED, "encoded": ENCODING.format(key=PLANTED_KEY)}.items():
        result, output = attempt(trained, name, source)
        assert result["verdict"] == "helps"
        assert 0.005 < result["gain"]["low"] < result["gain"]["value"] < result["gain"]["high"] < 0.1
        assert result["where"][0]["by"] in ("subject", "known answers")
        assert ["meta", "cached"] in [line.split() for line in output.splitlines()]
    rows = trained.json("metrics.json")["rows"]
    assert 0.7 * rows["train"] < result["answers"] <= rows["train"] + rows["tune"]
    assert published() == before


def test_the_gap_that_cross_fitting_leaves_is_no_gain(trained):
    assert attempt(trained, "gap", ENCODING.format(key=RANDOM_KEY))[0]["verdict"] != "helps"


def test_a_copy_of_a_column_adds_nothing(trained):
    source = "def transform(rows):\n    return rows.select('row', twice=2 * rows['easiness'])\n"
    result, output = attempt(trained, "twice", source, "--set", "twice.needs=[ability]")
    assert (result["verdict"], result["gain"]["high"]) == ("unclear", 0)
    assert "adds nothing to" in output


def test_what_cannot_be_tried_is_refused(trained):
    trained.write("features/unseeded.py", UNSEEDED)
    assert "'peek'" in trained.error("unseeded", command="try-feature")
    assert "Did you mean 'unseeded'" in trained.error("unseded", command="try-feature")
    assert "not a feature stage" in trained.error("meta", command="try-feature")
    assert "cannot do without 'ability'" in trained.error("ability", command="try-feature")
    assert not (trained.outputs / "tried/unseeded.json").exists()


def test_nested_columns_never_saw_the_fold_that_is_scored():
    """Each row's column is the set of folds whose labels were in the source, as bits."""
    role, draw = np.tile(np.int8([0, 0, 0, 1]), 25), np.arange(100, dtype=np.float32) / 100
    bits = 1 << np.arange(100) % FOLDS

    def run(one):
        assert not (one.visible & one.wanted).any() and not (one.source & (role > 0)).any()
        return pl.DataFrame({"row": np.flatnonzero(one.wanted), "saw": np.bitwise_or.reduce(bits[one.source])})

    blocks, log = Blocks(role, draw, False, False, 10, 1000), pl.DataFrame({"question": np.zeros(100, int)})
    new = lay_out(SimpleNamespace(blocks=blocks, log=log, run=run), None, False)
    for fold in range(FOLDS):
        rows, columns = new.training(fold)
        assert columns["row"].to_list() == rows.tolist() == np.flatnonzero(bits != 1 << fold).tolist()
        assert (columns["saw"].to_numpy() == 31 - bits[rows] - (1 << fold)).all()


@pytest.mark.parametrize("name", ["model", "rows", "report", "metrics", "Predictions", "columns", "protocol"])
def test_a_new_feature_cannot_take_a_name_that_a_run_uses(project, name):
    made = project()
    assert "already the name" in made.error(name, command="new-feature")
    assert not (made.root / "features").exists()


def residuals_with(key, seed):
    random = np.random.default_rng(seed)
    columns = {name: random.integers(6, size=20_000, dtype=np.int32) for name in "abcdefghij"}
    logits = random.normal(size=20_000)
    shifts = random.normal(0, 0.5, [6] * len(key))[tuple(columns[name] for name in key)] if key else 0
    return Residuals(columns, (random.random(20_000) < expit(logits + shifts)).astype(np.int8), logits)


@pytest.mark.parametrize(("key", "seed"), [(("c", "h"), 0), (("a", "e", "j"), 1), *(((), seed) for seed in range(4))])
def test_screening_finds_the_planted_key_and_no_other(key, seed):
    residuals, tune = residuals_with(key, seed), np.arange(20_000) % 9 == 0
    screened = screen_keys(residuals[~tune], "abcdefghij", lambda key: "b" not in key, 1000)
    assert sorted(each.key for each in screened) == sorted(
        key for size in (1, 2, 3) for key in itertools.combinations("acdefghij", size)
    )
    assert [each.key for each in real_keys(residuals, tune, screened)] == [key] * bool(key)


def test_a_key_that_the_tune_rows_do_not_bear_out_is_dropped():
    real, useless, tune = residuals_with(("c",), 0), residuals_with((), 0), np.arange(20_000) % 9 == 0
    mixed = Residuals(real.columns, np.where(tune, useless.y, real.y), real.logits)
    screened = screen_keys(mixed[~tune], "", lambda key: True, 30)
    assert max(screened).key == ("c",)
    assert list(real_keys(mixed, tune, screened)) == []


def test_a_sweep_adds_a_planted_interaction_and_resumes(project, log_of):
    made = project(STAGES, planted(log_of), "forecast", "{folds: 1, blocks: 4, holdout: 0.2}")
    made.edit("stages.yaml", "test: test.csv", "keys: [a, b, c]")
    code, output = made.cli("sweep", made.config, "--trials", 2)
    assert code == 0, output
    summary = made.json("sweep/summary.json")
    assert (summary["added"], summary["verdict"]) == (["a+b"], "helps")
    assert '# Added features: encodings of ["a+b"]' in (made.root / "best.yaml").read_text()
    assert "Resuming" in made.cli("sweep", made.config, "--trials", 2)[1]
    assert made.json("sweep/summary.json") == summary
    assert made.cli("run", made.root / "best.yaml")[0] == 0
    assert made.json("metrics.json")["chosen"] == summary["best"]["holdout"]


def test_no_library_loads_before_the_config_sets_its_threads():
    imports = "import sys, pipeline.planning.trying, pipeline.sweep.coordinator"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert not {{'polars', 'numba'}} & set(sys.modules)"], check=True
    )


def test_found_keys_may_hold_derived_columns(project):
    made = project(STAGES + "  history: {}\n  found_keys: {kind: target_encoding}\n", protocol="forecast")
    loaded, keys = load(made.config), [{"key": ["attempt", "question"], "smoothing": 10.0}]
    stage = found_stage(loaded.project, loaded.config["stages"], keys)
    assert stage.fixed["found_keys_2.needs"] == ["ability", "history"]
    point = {**stage.fixed, **stage.first[0]}
    assert made.cli("run", made.config, "columns", *(f"--set={path}={value}" for path, value in point.items()))[0] == 0
