import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

HEAD = "version: 1\nprotocol: {protocol}\ndata: {{answers: log.csv, test: test.csv}}\nsplit: {split}\nstages:\n"
SMALL = """\
  ability: {sweeps: 4, calibration_rows: 0}
  encodings: {kind: target_encoding, keys: [question, student], smoothing: 5}
  meta: {offset: ability, models: {lightgbm: {rounds: 10}, linear: {}}}
  stack: {needs: [meta], models: [linear]}
"""
QUICK = ["ability.calibration_rows=500", "split.blocks=3", "split.folds=2", "meta.models.mlp.epochs=2"] + [
    f"{tier}.models.{model}.rounds=15" for tier in ("select", "meta") for model in ("lightgbm", "xgboost", "catboost")
]


def make_log(students=60, questions=30, each=25, seed=0, signal=1.0):
    """Simulated answers, in which `signal` scales every effect."""
    random = np.random.default_rng(seed)
    student = np.repeat(np.arange(students), each)
    question = np.concatenate([random.choice(questions, each, replace=False) for _ in range(students)])
    chance = expit(signal * (random.normal(size=students)[student] + random.normal(size=questions)[question]))
    return pl.DataFrame({
        "user_id": [f"s{number}" for number in student],
        "item_id": question,
        "skill_id": question % 4,
        "timestamp": 1_600_000_000 + 600 * (np.tile(np.arange(each), students) + student),
        "correct": (random.random(len(student)) < chance).astype(int),
    })  # fmt: skip


@dataclass
class Project:
    root: Path
    cli: object

    @property
    def config(self):
        return self.root / "stages.yaml"

    @property
    def outputs(self):
        return self.root / "outputs"

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, *overrides):
        """The stages that ran."""
        code, output = self.cli("run", self.config, *(part for each in overrides for part in ("--set", each)))
        assert code == 0, output
        return {stage["name"] for stage in self.json("run.json")["stages"] if stage["status"] == "ran"}

    def error(self, *arguments, command="run"):
        code, output = self.cli(command, self.config, *arguments)
        assert code == 1, output
        assert "Traceback" not in output
        return output

    def json(self, name):
        return json.loads((self.outputs / name).read_text())

    def predictions(self):
        return pl.read_csv(self.outputs / "predictions.csv")


@pytest.fixture(scope="session")
def quick():
    """Overrides that shrink the default preset without leaving any of it out."""
    return QUICK


@pytest.fixture(scope="session")
def log_of():
    return make_log


@pytest.fixture(scope="session")
def project(tmp_path_factory, cli):
    """A project on a small log, whose test file is its last 40 rows."""

    def make(stages=SMALL, log=None, protocol="completion", split="{folds: 2, blocks: 3}"):
        made, log = Project(tmp_path_factory.mktemp("project"), cli), make_log() if log is None else log
        log.head(-40).write_csv(made.root / "log.csv")
        log.tail(40).write_csv(made.root / "test.csv")
        made.write("stages.yaml", HEAD.format(protocol=protocol, split=split) + stages)
        return made

    return make


@pytest.fixture(scope="session")
def initialised(tmp_path_factory, cli):
    """A project that `init` wrote: for a table, or else for a simulated folder in the Eedi layout."""

    def make(*arguments, log=None, answers=2_500):
        root = tmp_path_factory.mktemp("initialised")
        if log is None:
            assert cli("simulate", root / "data", "--answers", answers)[0] == 0
        else:
            log.write_csv(root / "data")
        code, output = cli("init", root, "--answers", root / "data", *arguments)
        assert code == 0, output
        return Project(root, cli)

    return make
