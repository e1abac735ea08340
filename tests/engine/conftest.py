import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import pipeline.stages

TOYS = Path(__file__).with_name("toys")


class Toy:
    """A project of toy stages. Its tasks sign in at `desk`, and wait there while a test holds them."""

    def __init__(self, root, cli):
        self.root, self.desk, self._cli = root / "project", root / "desk", cli
        self.config, self.outputs = self.root / "stages.yaml", self.root / "outputs"
        self.processes = []
        self.desk.mkdir()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def stages(self, *lines, top=""):
        self.write("stages.yaml", "version: 1\nstages:\n" + "".join(f"  {line}\n" for line in lines) + top)

    def attempt(self, command, *arguments):
        return self._cli(command, self.config, *arguments)

    def ok(self, command, *arguments):
        code, output = self.attempt(command, *arguments)
        assert code == 0, output
        return output

    def error(self, command="run", *arguments):
        code, output = self.attempt(command, *arguments)
        assert code != 0, output
        assert "Traceback" not in output
        return output

    def run(self, *arguments):
        """The stages that ran."""
        self.ok("run", *arguments)
        return [stage["name"] for stage in self.json("run.json")["stages"] if stage["status"] == "ran"]

    def json(self, name):
        return json.loads((self.outputs / name).read_text())

    def value(self, published="out"):
        return int((self.outputs / published / "value.txt").read_text())

    def entries(self):
        return {path.name for path in (self.outputs / "cache" / "artifacts").iterdir()}

    def start(self, command, *arguments):
        """Run a command in a process of its own. `process.log` is the path of its output."""
        log = self.desk / f"log-{len(self.processes)}"
        with log.open("w") as stream:
            line = [sys.executable, "-m", "pipeline", command, str(self.config), *map(str, arguments)]
            process = subprocess.Popen(line, stdout=stream, stderr=stream)
        process.log = log
        self.processes.append(process)
        return process

    def hold(self, label):
        (self.desk / f"hold-{label}").touch()

    def release(self, label):
        (self.desk / f"hold-{label}").unlink()

    def began(self, label):
        """The process id of each task that has started with this label."""
        return [int(path.name.split("-")[2]) for path in self.desk.glob(f"began-{label}-*")]

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, "the awaited event never came"
            time.sleep(0.02)
        return found


@pytest.fixture
def toy(tmp_path, monkeypatch, cli):
    project = Toy(tmp_path, cli)
    monkeypatch.setattr(pipeline.stages, "__path__", [*pipeline.stages.__path__, str(TOYS / "kinds")])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(TOYS), str(TOYS.parents[2])]))
    monkeypatch.setenv("TOY_DESK", str(project.desk))
    yield project
    for process in project.processes:
        process.kill()
        process.wait()
