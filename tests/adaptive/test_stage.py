import json
import runpy
import shutil

import numpy as np
import polars as pl
import pytest

from pipeline.errors import UserError

FAST = "--set", "adaptive.policies=[default]", "--set", "adaptive.targets=[hidden]"


def results(folder):
    return json.loads((folder / "outputs" / "adaptive.json").read_text())


def official_score(make, test, unseen=0):
    """The challenge's loop on the first mask, with a few columns that the bank has never met."""
    option, correct, target = np.zeros((3, 100, 64), int)
    cells = test["UserId"].to_numpy() - 300, test["QuestionId"].to_numpy()
    option[cells], correct[cells], target[cells] = test["AnswerValue"], test["IsCorrect"], test["IsTarget_0"]
    model, can_query = make(), ((option > 0) & (target == 0)).astype(float)
    shown, shown_correct = np.full((2, 100, 64), float(unseen))
    for _ in range(10):
        asked = np.arange(100), model.select_feature(shown, shown_correct, can_query)
        assert can_query[asked].all()
        shown[asked], shown_correct[asked], can_query[asked] = option[asked], correct[asked], 0
        assert model.update_model(shown, shown_correct, can_query) is None
    return (model.predict(shown, shown_correct) == correct)[target > 0].mean()


@pytest.fixture
def copy(project, tmp_path):
    return shutil.copytree(project, tmp_path / "copy")


def test_the_preset_compares_policies_under_both_rules(project):
    found = results(project)
    hidden, askable = ({name: r["accuracy"] for name, r in found["targets"][rule].items()} for rule in found["targets"])
    assert (found["masks"], found["students"], found["left_out"]) == (2, 100, 0)
    assert hidden["default"][10] > hidden["default"][0] + 0.04
    assert np.mean(hidden["default"]) > np.mean(hidden["random"])
    assert askable["default"][10] > hidden["default"][10] + 0.02
    before, after = (project / "outputs" / "adaptive.html").read_text().split("Targets askable")
    assert ".7474" in after and ".7474" not in before


@pytest.mark.parametrize("unseen", [0, -1])
def test_the_submission_stands_alone_and_repeats_the_score(project, tmp_path, monkeypatch, unseen):
    shutil.copy(project / "outputs" / "submission_model_task_4.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    make = runpy.run_path("submission_model_task_4.py")["Submission"]
    score = official_score(make, pl.read_csv(project / "test.csv"), unseen)
    assert score == pytest.approx(results(project)["targets"]["hidden"]["default"]["by_mask"][0], abs=0.002)


def test_the_submission_refuses_tables_that_cannot_be_its_questions(project):
    model = runpy.run_path(project / "outputs" / "submission_model_task_4.py")["Submission"]()
    with pytest.raises(UserError, match="20 columns"):
        model.predict(np.zeros((1, 20)), np.zeros((1, 20)))


def test_tested_students_are_kept_out_of_the_scored_bank(project, copy, cli):
    pl.concat([pl.read_csv(copy / "train.csv"), pl.read_csv(copy / "test.csv")[:, :5]]).write_csv(copy / "train.csv")
    assert cli("run", copy / "stages.yaml", *FAST)[0] == 0
    assert results(copy)["left_out"] == 100
    scores = [results(folder)["targets"]["hidden"]["default"]["accuracy"] for folder in (project, copy)]
    assert scores[0] == pytest.approx(scores[1])


def test_without_a_test_file_a_fifth_of_the_students_are_held_out(copy, cli):
    assert cli("run", copy / "stages.yaml", *FAST, "--set", "adaptive.test=null")[0] == 0
    assert [results(copy)[name] for name in ("students", "left_out", "masks")] == [60, 60, 10]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("adaptive.policies=[randon]", "Did you mean 'random'?"),
        ("adaptive.policies={random: {seed: 1}}", "no parameter 'seed'"),
        ("adaptive.test=nowhere.csv", "nowhere.csv is not a file"),
        ("adaptive.test=train.csv", "nobody is left to calibrate on"),
    ],
)
def test_bad_settings_are_explained(copy, cli, setting, message):
    code, output = cli("run", copy / "stages.yaml", "--set", setting)
    assert code == 1 and message in output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda test: test.with_columns(IsTarget_1=0), "'IsTarget_1': no answer is marked"),
        (lambda test: test.with_columns(IsTarget_1=2), "line 2, column 'IsTarget_1'"),
        (lambda test: test.drop("IsCorrect", "AnswerValue"), "holds no results"),
    ],
)
def test_bad_test_files_are_explained(copy, cli, change, message):
    change(pl.read_csv(copy / "test.csv")).write_csv(copy / "test.csv")
    code, output = cli("run", copy / "stages.yaml")
    assert code == 1 and message in output


def test_the_network_learns_and_is_exported(copy, cli):
    pytest.importorskip("torch")
    network = "{width: 32, side_width: 4, dropout: 0.1, rate: 0.01, batch: 64, epochs: 30, random_epochs: 20}"
    settings = f"adaptive.policies={{network: {network}}}", "adaptive.targets=[hidden]", "adaptive.export=network"
    code, output = cli("run", copy / "stages.yaml", *(part for setting in settings for part in ("--set", setting)))
    assert code == 0, output
    found = results(copy)["targets"]["hidden"]["network"]
    assert found["accuracy"][10] > found["accuracy"][0] + 0.03
    make = runpy.run_path(copy / "outputs" / "submission_model_task_4.py")["Submission"]
    assert official_score(make, pl.read_csv(copy / "test.csv")) == pytest.approx(found["by_mask"][0], abs=0.002)


def test_the_networks_lookup_equals_the_dense_first_layer():
    torch = pytest.importorskip("torch")
    from pipeline.adaptive.policies._episodes import Net

    torch.manual_seed(0)
    net, option, correct = Net(7, 4, 5, 3), torch.randint(1, 5, (6, 7)), torch.randint(0, 2, (6, 7))
    cells = torch.rand(6, 7) < 0.4
    inputs = torch.cat([net.result(correct), net.option(option - 1)], dim=2) * cells[..., None]
    dense = inputs.flatten(1) @ net.of_answers.view(7 * 8, 5)
    torch.testing.assert_close(net.reveal(torch.zeros(6, 5), option, correct, cells), dense)
