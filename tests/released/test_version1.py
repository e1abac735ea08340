import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pipeline
from pipeline.adaptive.bank import Bank
from pipeline.adaptive.session import Session

PROTOCOLS = ["completion", "forecast"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_model_gives_the_predictions_that_it_gave(released, protocol):
    project = released(protocol)
    expected = pl.read_csv(project / "outputs/predictions.csv")
    found = pipeline.load(project / "outputs/model").predict(project / "data/test.csv")
    assert found.columns == expected.columns
    assert_frame_equal(found.select("^p_.*$"), expected.select("^p_.*$"), abs_tol=2e-5, rel_tol=0)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_model_gives_mastery(released, protocol):
    mastery = pipeline.load(released(protocol)).mastery()
    assert mastery["student"].n_unique() > 20
    assert mastery.select(pl.col("mastery").is_between("low", "high").all()).item()
    assert mastery["mastery"].std() > 0.05


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_default_config_and_its_feature_files_are_accepted(released, cli, protocol):
    code, output = cli("run", released(protocol) / "stages.yaml", "mine", "pace")
    assert code == 0, output


def test_run_records_compare_as_they_did(released, cli):
    code, output = cli("compare", released("history") / "stages.yaml")
    assert code == 0, output
    for fact in ("ability.slopes: True -> False", "150 answers from 52 students", "0.5907", "0.5898", "-0.00346"):
        assert fact in output


def test_a_study_lists_its_trials(released, cli):
    code, output = cli("sweep", released("history") / "stages.yaml", "--status")
    assert code == 0, output
    for fact in ("4 complete", "0.55612", "num_leaves=124"):
        assert fact in output


def test_a_project_runs_on_beside_its_records(released, cli):
    config = released("history") / "stages.yaml"
    assert pipeline.run(config, quiet=True).number == 3
    code, output = cli("compare", config, "--list")
    assert code == 0 and "0.5907" in output


def test_a_session_resumes_on_its_bank(released):
    folder = released("adaptive")
    expected = json.loads((folder / "expected.json").read_text())
    session = Session.load(folder / "session.json", Bank.load(folder / "bank.npz"))
    assert session.answered == expected["answered"]
    assert session.ability().mean == pytest.approx(expected["mean"], abs=0.1)
    assert session.ability().error == pytest.approx(expected["error"], abs=0.1)
    assert session.next_question() not in (None, *expected["asked"])


def test_a_class_keeps_its_log_and_its_policy(released, cli):
    folder = released("class")
    state, found = folder / "class.json", folder / "found.csv"
    for command, name in (
        (("log", state), "log.csv"),
        (("assign", state, folder / "roster.csv", "--round", 2), "round2.csv"),
    ):
        code, output = cli("bandit", *command, "-o", found)
        assert code == 0, output
        expected = pl.read_csv(folder / name)
        assert_frame_equal(pl.read_csv(found).select(expected.columns), expected)
