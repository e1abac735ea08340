from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from benchmarks.misconceptions import recovery, simulated
from pipeline.quality import topics
from pipeline.quality.clusters import cluster


@pytest.fixture
def find(cli, tmp_path):
    def find(answers):
        assert cli("init", tmp_path, "--preset", "quality", "--answers", answers)[0] == 0
        code, output = cli("run", tmp_path / "stages.yaml", "misconceptions")
        assert code == 0, output
        return pl.read_csv(tmp_path / "outputs" / "misconceptions.csv"), output

    return find


def test_the_simulators_planted_misconceptions_are_recovered(find, tmp_path):
    simulation = simulated(60_000, strength=2.5)
    simulation.write(tmp_path / "log")
    found, output = find(tmp_path / "log")
    scores = recovery(found, simulation.misconceptions)
    assert scores["purity"] > 0.85 and scores["recovered"] > 0.7 * scores["planted"]
    assert found["subjects"].str.starts_with("Skill").all() and "Skill" in output


def decoys(held):
    """Weak students favour one distractor, and some students favour a letter. `held` is a real misconception's pull."""
    rng = np.random.default_rng(0)
    ability, key = rng.normal(size=(600, 1)), np.arange(24) % 4
    step = rng.integers(1, 4, 24)
    lure, planted = (key + step) % 4, (key + step % 3 + 1) % 4
    logits = -0.5 * ability[..., None] * np.eye(4)[lure] + rng.normal(0, 0.4, (600, 1, 4)) - 50 * np.eye(4)[key]
    logits[:, :10] += held * (np.arange(600) < 180)[:, None, None] * np.eye(4)[planted[:10]]
    wrong = (rng.random((600, 24, 1)) > softmax(logits, axis=2).cumsum(axis=2)[..., :3]).sum(axis=2)
    option = np.where(rng.random((600, 24)) < expit(ability), key, wrong)
    student, question = (grid.ravel() for grid in np.indices(option.shape))
    rows = pl.DataFrame({"student": student, "question": question, "option": option.ravel(), "key": key[question]})
    return rows, set(enumerate(planted[:10].tolist()))


@pytest.mark.parametrize("held", [0, 3])
def test_ability_and_letter_habits_are_not_misconceptions(find, tmp_path, held):
    rows, planted = decoys(held)
    rows.write_csv(tmp_path / "answers.csv")
    found, _ = find(tmp_path / "answers.csv")
    if held:
        assert len(set(found.filter(cluster=1)["question", "option"].iter_rows()) ^ planted) <= 2
    else:
        assert found.is_empty()


def test_annealing_finds_the_best_partition_of_a_small_graph():
    rng = np.random.default_rng(0)
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 1, 2])
    noise = rng.normal(0, 0.5, (9, 9))
    weights = (np.where(truth[:, None] == truth, 2.5, -2.0) + noise + noise.T) * (1 - np.eye(9))
    best = np.array(max(product(range(3), repeat=9), key=lambda each: weights[np.equal.outer(each, each)].sum()))
    labels, support = cluster(weights, rng)
    assert (np.equal.outer(labels, labels) == np.equal.outer(best, best)).all()
    assert labels[8] == -1 and support[:8].min() > 0.9


def test_a_large_topic_is_divided_by_who_answered(monkeypatch):
    monkeypatch.setattr(topics, "_MOST_QUESTIONS", 10)
    same_course = np.arange(20)[:, None] % 2 == np.arange(60) % 2
    attempts = csr_array((np.random.default_rng(0).random((20, 60)) < np.where(same_course, 0.8, 0.1)).astype(float))
    assert [len(set(part % 2)) for part in topics._divided(np.arange(20), attempts)] == [1, 1]


def test_text_is_shown_and_holders_are_named_only_on_request(find, cli, tmp_path):
    rows, _ = decoys(3)
    rows.with_columns(question_text=pl.format("<i>Sum {}", "question")).write_csv(tmp_path / "answers.csv")
    found, _ = find(tmp_path / "answers.csv")
    page, named = tmp_path / "outputs" / "misconceptions.html", tmp_path / "outputs" / "misconceptions_students.csv"
    assert found["text"][0] == f"<i>Sum {found['question'][0]}" and "&lt;i&gt;Sum" in page.read_text()
    assert not named.exists() and "Likely to hold" not in page.read_text()
    assert cli("run", tmp_path / "stages.yaml", "misconceptions", "--set", "misconceptions.students=true")[0] == 0
    holders = pl.read_csv(named).filter(cluster=1)["student"]
    assert len(holders) > 100 and (holders < 180).mean() > 0.85 and "Likely to hold" in page.read_text()
