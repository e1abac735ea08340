from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import pipeline

START = 1_700_000_000
STAGES = """\
version: 1
protocol: forecast
data: {answers: log.csv, subjects: tree.csv}
split: {folds: 2, blocks: 3, holdout: 0.2}
stages:
  attributes: {}
  subject_svd: {components: 2}
  ability: {sweeps: 5, calibration_rows: 0}
  encodings: {kind: target_encoding, keys: [question, student, student+tags]}
  recency: {needs: [ability]}
  meta: {offset: ability, models: {lightgbm: {rounds: 10}, linear: {}}}
  stack: {needs: [meta], models: [linear]}
"""
TREE = "subject_id,name,parent_id\nnumber,Number,\nshape,Shape,\ns0,Adding,number\ns1,Halves,number\ns2,Angles,shape\n"


@dataclass(frozen=True)
class World:
    """Simulated students, who answer a question a minute. Even question numbers are those of the training log."""

    easiness: np.ndarray

    def log(self, students=80, each=25, seed=0, questions=range(0, 90, 2), name="s", day=0, change=0.0, slope=0.0):
        """`change` is added to each question's easiness, and `slope` is how far ability moves up or down."""
        random, student = np.random.default_rng(seed), np.repeat(np.arange(students), each)
        question = np.concatenate([random.choice(list(questions), each, replace=False) for _ in range(students)])
        place = np.tile(np.arange(each), students)
        ability = random.normal(size=students)[student] + slope * (student % 3 - 1) * (place / (each - 1) - 0.5)
        chance = expit(ability + (self.easiness + change)[question])
        return pl.DataFrame({
            "user_id": [f"{name}{number}" for number in student],
            "item_id": question,
            "skill_id": [f"s{number % 3}" for number in question],
            "timestamp": START + 86_400 * day + 60 * place,
            "correct": (random.random(len(student)) < chance).astype(int),
            "ability": ability,
        })  # fmt: skip

    def history(self, student, results, subject=0, day=0):
        """One student's answers to the training log's questions of one subject."""
        questions = np.resize([number for number in range(0, 90, 2) if number % 3 == subject], len(results))
        times = START + 86_400 * day + 60 * np.arange(len(results))
        columns = {"item_id": questions, "skill_id": f"s{subject}", "timestamp": times, "correct": results}
        return pl.DataFrame({"user_id": student, **columns})


@pytest.fixture(scope="session")
def world():
    return World(np.random.default_rng(1).normal(0.2, 1, 90))


@pytest.fixture(scope="session")
def log(world):
    return world.log().drop("ability")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, log):
    """A project that has been run. Tests that change it take a `copy`."""
    root = tmp_path_factory.mktemp("serving")
    log.write_csv(root / "log.csv")
    (root / "tree.csv").write_text(TREE)
    (root / "stages.yaml").write_text(STAGES)
    pipeline.run(root, stages=["model"], quiet=True)
    return root


@pytest.fixture
def copy(trained, tmp_path):
    import shutil

    return shutil.copytree(trained, tmp_path / "project")


@pytest.fixture(scope="session")
def model(trained):
    return pipeline.load(trained)


@pytest.fixture(scope="session")
def fit():
    def quickly(answers, **settings):
        return pipeline.fit(answers, preset="fast", overrides=["split.blocks=2"], **settings)

    return quickly


@pytest.fixture(scope="session")
def unordered(log, fit):
    """A completion model of a log with no time, order or answer id."""
    return fit(log.drop("timestamp"), protocol="completion")
