import ast
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import psutil
import pytest

import pipeline
from pipeline.featurize.discovery import BUILTIN, folders

HEADER = "import polars as pl\n"


def test_a_new_feature_joins_the_next_run_and_takes_parameters(project, cli):
    made = project()
    made.run()
    assert cli("new-feature", made.config, "mine")[0] == 0
    ran = made.run()
    assert {"mine", "meta"} <= ran
    assert not ran & {"data", "split", "ability", "encodings"}
    assert "mine_lead" in next((made.outputs / "model").rglob("mine.py")).read_text()
    assert "mine" in made.run("mine.smoothing=50")
    assert "Did you mean 'smoothing'" in made.error("--set", "mine.smothing=3")
    assert "already exists" in made.error("mine", command="new-feature")
    assert "already the name" in made.error("ability", command="new-feature")


def test_shuffled_output_is_aligned_by_row_key(project):
    student = np.arange(300_000) // 100
    made = project("", pl.DataFrame({"user_id": student, "item_id": np.arange(300_000) % 997, "correct": student % 2}))
    body = "    return rows.select('row', twice=pl.col('question') * 2).sample(fraction=1, shuffle=True, seed=0)\n"
    made.write("features/mine.py", f"{HEADER}LABELS = False\ndef transform(rows):\n{body}")
    artifacts = pipeline.run(made.config, quiet=True).artifacts
    question = pl.read_parquet(artifacts["data"] / "answers.parquet")["question"]
    assert (pl.read_parquet(artifacts["mine"] / "features.parquet")["twice"] == question * 2).all()


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("def transform(rows)\n    pass", 2, "SyntaxError"),
        ("import nothing_like_this", 2, "ModuleNotFoundError"),
        ("x = 1", 1, "either transform"),
        ("def transform(row):\n    pass", 2, "Did you mean 'rows'"),
        ("def transform(rows):\n    x = 1\n    return rows.select('nope')", 4, "nope"),
        ("def transform(rows):\n    return rows.select('row', x=1).head(5)", 2, "dropped"),
        ("def transform(rows):\n    return pl.concat([rows, rows]).select('row', x=1)", 2, "extra rows"),
        ("def transform(rows):\n    return rows.select(x='question')", 2, "`row` column"),
        ("def transform(rows):\n    return rows.select('row', 'correct')", 2, "already a column"),
        ("def transform(rows):\n    return rows.select('row', x=pl.lit('a'))", 2, "'x' is String"),
        ("def transform(rows):\n    return rows.select('row', x=pl.lit('a', pl.Categorical))", 2, "'x' is Categorical"),
        ("def transform(rows):\n    return rows.select('row', x=pl.lit('a', pl.Enum(['a'])))", 2, "'x' is Enum"),
        ("def transform(rows):\n    return rows.select('row', easiness=1)", 2, "'easiness', and so does 'ability'"),
        ("def transform(rows):\n    return rows.select('row', x=1).rename({'x': '^a.*$'})", 2, "as a pattern"),
        ("FILES = ['absent.csv']\ndef transform(rows):\n    pass", 1, "there is no file"),
        ("def fit(source):\n    return {'x': {1, 2}}\ndef transform(rows):\n    pass", 2, "gave a set"),
    ],
)
def test_a_broken_file_is_named_with_its_line(project, body, line, message):
    made = project()
    made.write("features/mine.py", HEADER + body + "\n")
    output = made.error()
    assert f"mine.py:{line}:" in output
    assert message in output


def test_awkward_names_and_values_reach_every_booster_safely(project):
    rounds = ", ".join(f"{name}: {{rounds: 3}}" for name in ("lightgbm", "xgboost", "catboost"))
    made = project(f"  meta: {{models: {{{rounds}, mlp: {{epochs: 1}}, linear: {{}}}}}}\n  stack: {{needs: [meta]}}\n")
    columns = "(1 / pl.col('question')).alias('te[u,q]:x'), pl.lit(None).alias('^no.*$x'), flag=pl.col('question') > 3"
    made.write("features/mine.py", f"{HEADER}def transform(rows):\n    return rows.lazy().select('row', {columns})\n")
    made.run()
    assert made.predictions()["p_correct"].is_finite().all()


def test_a_file_can_be_disabled_or_replace_a_built_in(project, cli):
    made = project("  broken: {enabled: false}\n  svd: {}\n")
    made.write("features/broken.py", "raise ValueError")
    made.write("features/svd.py", "def transform(rows):\n    return rows.select('row', own='question')\n")
    code, output = cli("run", made.config)
    assert code == 0
    assert "replaces the built-in family 'svd'" in output


@pytest.mark.parametrize(
    ("protocol", "stages", "message"),
    [
        (
            "completion",
            "  target_encoding:\n    keys:\n      - student\n      - qestion\n",
            ":9: There is no column 'qestion'. Did you mean 'question'?",
        ),
        ("completion", "  target_encoding: {keys: [correct]}\n", "'correct' is an outcome"),
        ("completion", "  time: {}\n  target_encoding: {keys: [hour]}\n", "'hour' comes from the stage 'time'"),
        ("completion", "  residual_encoding: {}\n", "kind `ability`"),
        (
            "completion",
            "  svd: {}\n  meta:\n    models:\n      lightgbm:\n        num_leafs: 3\n  stack: {needs: [meta]}\n",
            ":10: ",
        ),
        (
            "completion",
            "  svd: {}\n  meta: {models: {xgboost: {max_dept: 3}}}\n  stack: {needs: [meta]}\n",
            "Did you mean 'max_depth'",
        ),
        (
            "completion",
            "  svd: {}\n  meta: {models: {catboost: {dept: 3}}}\n  stack: {needs: [meta]}\n",
            "Did you mean 'depth'",
        ),
        (
            "completion",
            "  svd: {}\n  meta: {models: [lightgbn]}\n  stack: {needs: [meta]}\n",
            "Did you mean 'lightgbm'",
        ),
        (
            "completion",
            "  svd: {}\n  meta: {targets: [correct, option]}\n  stack: {needs: [meta]}\n",
            "no column of chosen options",
        ),
        ("forecast", "  ability: {}\n  similar_students: {needs: [ability]}\n", "'similar_students' needs the future"),
        (
            "forecast",
            "  time: {}\n  target_encoding: {needs: [time], keys: [next_gap]}\n",
            "'next_gap' needs the future",
        ),
    ],
)
def test_bad_settings_are_refused_before_any_work(project, protocol, stages, message):
    made = project(stages, protocol=protocol)
    assert message in made.error()
    assert not list(made.outputs.rglob("*.parquet"))


def test_a_job_too_big_for_the_machine_is_refused_with_the_setting_to_change(project, monkeypatch):
    made = project()
    refusals = {400_000: "Lower `split.max_rows`.", 200_000: "Taking features from 1,460", 1_000: "This data needs"}
    for total, message in refusals.items():
        monkeypatch.setattr(psutil, "virtual_memory", lambda total=total: SimpleNamespace(total=total))
        assert message in made.error("--force", "--set", "history={}")


def test_more_blocks_than_can_be_numbered_are_refused(project):
    assert "100" in project(split="{blocks: 200}").error()


@pytest.mark.parametrize(
    ("declaration", "path", "reading"),
    [
        ("FILES = ['../levels.csv']", "levels.csv", "files['../levels.csv']"),
        ("from pathlib import Path", "features/levels.csv", "Path(__file__).with_name('levels.csv')"),
    ],
    ids=["declared", "beside it"],
)
def test_a_file_that_a_feature_reads_joins_the_key_and_the_model(project, log_of, declaration, path, reading):
    made = project("  meta: {models: [linear]}\n  stack: {needs: [meta], models: []}\n")
    body = f"    return rows.join(pl.read_csv({reading}), on='question', how='left').select('row', 'level')\n"
    made.write("features/mine.py", f"{HEADER}{declaration}\nLABELS = False\ndef transform(rows, files):\n{body}")
    levels = log_of().group_by(question="item_id").agg(level=pl.mean("correct"))
    levels.with_columns(level=0.5).write_csv(made.root / path)
    made.run()
    assert made.predictions()["p_correct"].std() < 1e-6
    levels.write_csv(made.root / path)
    assert "mine" in made.run()
    assert made.predictions()["p_correct"].std() > 0.05
    (made.root / path).unlink()
    model = pipeline.load(made.config)
    shutil.rmtree(made.outputs / "model")
    predicted = model.predict(made.root / "test.csv")["p_correct"].to_numpy()
    assert predicted == pytest.approx(made.predictions()["p_correct"].to_numpy(), abs=1e-6)


def test_after_can_be_scoped_by_subject(project):
    made = project("", protocol="forecast")
    made.write(
        "features/mine.py", "SCOPE = 'subject'\ndef after(rows):\n    return rows.select('row', last='question')\n"
    )
    artifacts = pipeline.run(made.config, quiet=True).artifacts
    expected = pl.read_parquet(artifacts["data"] / "answers.parquet").select(
        pl.col("question").shift().over("student", "tags")
    )
    assert pl.read_parquet(artifacts["mine"] / "features.parquet")["last"].to_list() == expected["question"].to_list()
    made.edit("features/mine.py", "'subject'", "'quiz'")
    assert "There is no column 'quiz'" in made.error()


def test_a_feature_can_read_any_column_of_ability(project):
    made = project("  ability: {calibration_rows: 0}\n  mine: {needs: [ability]}\n")
    reads = "def reads():\n    return ['slope', 'repeat_effect']\n"
    made.write(
        "features/mine.py",
        f"{HEADER}{reads}def transform(rows):\n    return rows.select('row', x='slope', y='repeat_effect')\n",
    )
    assert "mine" in made.run()


def test_built_in_families_import_only_the_public_modules():
    for path in folders(Path())[0].glob("*.py"):
        if path.stem in BUILTIN or path.stem.startswith("_"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                names = [node.module or ""] if isinstance(node, ast.ImportFrom) and not node.level else []
                names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                for name in (name for name in names if name.partition(".")[0] == "pipeline"):
                    assert name.split(".")[:2] in (["pipeline", "features"], ["pipeline", "latent"]), (
                        f"{path.name}: {name}"
                    )
