import numpy as np
import polars as pl
import pytest

import pipeline
from pipeline.errors import UserError

PLANTED = {
    "own result changes": ("forecast", "def transform(rows):\n    return rows.select('row', leak='correct')"),
    "later or simultaneous results change": (
        "forecast",
        "def transform(rows):\n    return rows.select('row', leak=pl.col('correct').shift(-1).over('student'))",
    ),
    "later or simultaneous answers are removed": (
        "forecast",
        "LABELS = False\ndef transform(rows):\n    return rows.select('row', leak=pl.len().over('student'))",
    ),
    "which other students are scored": (
        "completion",
        "LABELS = False\ndef transform(rows):\n    return rows.select('row', leak=pl.len().over('question'))",
    ),
    "tune or holdout labels change": (
        "forecast",
        "SEEN = {}\ndef fit(source):\n    return {'size': len(source)}\ndef transform(rows, state):\n"
        "    SEEN[state['size']] = rows['correct'].sum()\n    return rows.select('row', leak=SEEN[max(SEEN)])",
    ),
    "from one run to the next": (
        "completion",
        "import random\ndef transform(rows):\n    return rows.select('row', leak=random.random())",
    ),
}
LEAKY_ONE_PASS = """
def transform(rows):
    return rows.select('row', leak=pl.col('correct').mean().over('student'))
crossfit = transform
"""


@pytest.mark.parametrize("problem", PLANTED)
def test_the_audit_catches_a_planted_leak_when_a_run_first_meets_it(project, problem):
    protocol, body = PLANTED[problem]
    made = project("", protocol=protocol)
    made.write("features/planted.py", f"import polars as pl\n{body}\n")
    for command in ("run", "check"):
        output = made.error(command=command)
        assert "planted.py:" in output
        assert "column 'leak'" in output
        assert problem in output


def test_the_audit_works_on_one_student_whose_later_answers_are_held_out(project, log_of, cli):
    log = log_of(students=1, questions=300, each=300)
    made = project("", log, "forecast", "{by: time, folds: 2, blocks: 3}")
    assert cli("new-feature", made.config, "idea")[0] == 0
    assert "idea" in made.run()
    _, body = PLANTED["later or simultaneous answers are removed"]
    made.write("features/planted.py", f"import polars as pl\n{body}\n")
    assert "later or simultaneous answers are removed" in made.error()


def test_the_audit_catches_a_one_pass_form_that_sees_the_rows_own_label(project):
    made = project("")
    made.write("features/planted.py", f"import polars as pl\n{LEAKY_ONE_PASS}")
    assert "column 'leak' changes when the row's own result changes" in made.error()


@pytest.mark.parametrize("preset", ["default", "winner"])
@pytest.mark.parametrize("protocol", ["completion", "forecast"])
def test_every_built_in_family_passes_the_audit(initialised, cli, preset, protocol):
    made = initialised("--protocol", protocol, "--preset", preset, answers=1_500)
    overrides = ["ability.calibration_rows=300", "stages.classmates={needs: [ability]}"]
    overrides += ["stages.similar_students={needs: [ability]}"] * (protocol == "completion")
    code, output = cli("check", made.config, *(f"--set={each}" for each in overrides * (preset == "default")))
    assert code == 0, output
    assert output.count(" ok") >= 8


def test_coin_flips_score_a_half_in_every_tier(initialised, log_of, quick):
    made = initialised("--protocol", "completion", log=log_of(200, 200, 100, signal=0))
    made.run(*quick, "split.holdout=0.25")
    models = made.json("metrics.json")["models"]["correct"]
    assert {row["tier"] for row in models.values()} == {"baseline", "latent", "select", "meta", "stack"}
    assert [row["auc"] for row in models.values()] == pytest.approx([0.5] * len(models), abs=0.03)


@pytest.mark.parametrize(
    ("protocol", "by"),
    [
        ("completion", "row"),
        ("completion", "student"),
        ("completion", "time"),
        ("forecast", "student"),
        ("forecast", "time"),
    ],
)
def test_holdout_labels_change_nothing_that_is_fitted_or_chosen(project, log_of, protocol, by):
    stages = """\
  ability: {sweeps: 3, calibration_rows: 300}
  encodings: {kind: target_encoding}
  residuals: {kind: residual_encoding, needs: [ability]}
  svd: {components: 2}
  select: {top: 8, models: [linear]}
  meta: {needs: [select], offset: ability, models: {lightgbm: {rounds: 5}}}
  stack: {needs: [meta], models: [linear]}
"""
    log = (
        log_of()
        .sort(pl.col("user_id").str.slice(1).cast(int), "timestamp")
        .with_columns(pl.col("user_id").str.slice(1))
    )
    made = project(stages, log, protocol, f"{{by: {by}, folds: 2, blocks: 3}}")
    first = pipeline.run(made.config, stages=["stack"], quiet=True).artifacts
    rows = pl.read_parquet(first["rows"] / "rows.parquet").with_columns(time=log["timestamp"].head(-40))
    holdout = rows["role"] == 2
    if by == "student":
        assert rows.group_by("student").agg(pl.col("role").n_unique())["role"].max() == 1
    if by == "time":
        assert rows.filter(~holdout)["time"].max() < rows.filter(holdout)["time"].min()
    log.head(-40).with_columns(pl.col("correct") ^ holdout.cast(int)).write_csv(made.root / "log.csv")
    second = pipeline.run(made.config, stages=["stack"], quiet=True).artifacts
    assert (pl.read_parquet(second["rows"] / "rows.parquet")["correct"] != rows["correct"]).equals(holdout)
    for stage in ("ability", "encodings", "residuals", "svd"):
        before, after = (pl.read_parquet(run[stage] / "features.parquet").filter(~holdout) for run in (first, second))
        assert before.equals(after)
    for stage, name in (("select", "selected.json"), ("stack", "choice.json")):
        assert (first[stage] / name).read_text() == (second[stage] / name).read_text()


def test_a_row_with_several_subjects_stays_one_row_and_never_sees_its_label(project, log_of):
    lists = (
        pl.when(pl.col("item_id") % 5 == 0)
        .then(pl.lit("[]"))
        .otherwise(pl.format("[3, 32, {}]", 71 + pl.col("skill_id")))
    )
    log = log_of().with_columns(pl.col("user_id").str.slice(1), skill_id=lists)
    made, found = project("  subject_tree: {}\n  subject_svd: {}\n", log), []
    row = int(np.flatnonzero(log["item_id"] % 5)[7])
    for flip in (0, 1):
        log.head(-40).with_columns(pl.col("correct") ^ (pl.int_range(pl.len()) == row).cast(int) * flip).write_csv(
            made.root / "log.csv"
        )
        found.append(
            pl.read_parquet(pipeline.run(made.config, quiet=True).artifacts["subject_tree"] / "features.parquet")
        )
    assert len(found[0]) == len(log) - 40
    assert found[0]["subjects"].unique().sort().to_list() == [0, 3]
    assert found[0][row].equals(found[1][row])
    assert not found[0].equals(found[1])


def test_the_order_of_untimed_repeat_attempts_tells_nothing_of_their_results(project):
    pairs = np.arange(2_000) // 2
    made = project("", pl.DataFrame({"user_id": pairs // 20, "item_id": pairs % 20, "correct": np.arange(2_000) % 2}))
    answers = pl.read_parquet(pipeline.run(made.config, quiet=True).artifacts["data"] / "answers.parquet")
    assert answers["correct"].gather_every(2).mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("over", ["'student'", "'student', 'question'", "'student', 'tags'"])
def test_the_audit_plants_the_ties_that_a_log_lacks(project, over):
    made = project("", protocol="forecast")
    body = f"def transform(rows):\n    return rows.select('row', leak=pl.col('correct').shift(1).over({over}))"
    made.write("features/planted.py", f"import polars as pl\n{body}\n")
    assert "later or simultaneous" in made.error(command="check")


@pytest.fixture
def with_hints(project, log_of):
    def make(stages, protocol):
        made = project(stages, log_of().with_columns(hints=(1 - pl.col("correct")) * 2), protocol)
        made.edit("stages.yaml", "test: test.csv", "test: test.csv, signals: [hints]")
        return made

    return make


@pytest.mark.parametrize("column", ["pl.col('hints')", "pl.col('hints') > 0", "pl.col('hints') > 1"])
def test_a_rows_own_signal_is_hidden_or_fails_the_audit(with_hints, column):
    made = {protocol: with_hints("", protocol) for protocol in ("completion", "forecast")}
    for each in made.values():
        each.write(
            "features/own.py", f"import polars as pl\ndef transform(rows):\n    return rows.select('row', x={column})"
        )
    assert "own result changes" in made["forecast"].error()
    features = pipeline.run(made["completion"].config, quiet=True).artifacts["own"] / "features.parquet"
    assert pl.read_parquet(features)["x"].is_null().all()


@pytest.mark.parametrize("protocol", ["completion", "forecast"])
@pytest.mark.parametrize("stage", ["target_encoding: {keys: [question+hints]}", "attributes: {ranks: [hints]}"])
def test_a_signal_is_no_key(with_hints, protocol, stage):
    assert "'hints' is an outcome" in with_hints(f"  {stage}\n", protocol).error()


@pytest.mark.parametrize(
    "column",
    [
        "own * 1e-6",
        "own + 100_000",
        "pl.when(pl.col('step') == 0).then(own)",
        "pl.when(pl.col('step') == pl.col('step').max().over('student')).then(own)",
    ],
)
def test_the_audit_finds_a_leak_at_any_scale_and_at_either_end_of_a_history(tmp_path, log_of, column):
    body = f"own = pl.col('correct')\ndef transform(rows):\n    return rows.select('row', leak={column})"
    (tmp_path / "features").mkdir()
    (tmp_path / "features/a_leak.py").write_text(f"import polars as pl\n{body}\n")
    with pytest.raises(UserError, match="own result changes"):
        pipeline.fit(log_of(), preset="fast", features=tmp_path / "features")
