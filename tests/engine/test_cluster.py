import json
import shutil
import subprocess
import sys

import psutil
import pytest

pytest.importorskip("distributed")

# Even without a dashboard, Dask serves HTTP on every interface unless it is given an address.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def address(toy):
    """A scheduler with two single-threaded workers."""

    def start(command, *arguments):
        line = [sys.executable, "-m", f"distributed.cli.dask_{command}", *LOOPBACK, *map(str, arguments)]
        with (toy.desk / f"dask-{len(toy.processes)}").open("w") as log:
            toy.processes.append(subprocess.Popen(line, stdout=log, stderr=log, cwd=toy.desk))

    file = toy.desk / "scheduler.json"
    start("scheduler", "--port", 0, "--scheduler-file", file)
    toy.wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    found = json.loads(file.read_text())["address"]
    for _ in range(2):
        start("worker", found, "--nthreads", 1, "--no-nanny", "--local-directory", toy.desk)
    toy.wait_for(lambda: (toy.desk / "dask-0").read_text().count("Register worker") == 2)
    return found


def gone(process):
    return not psutil.pid_exists(process.pid) or process.status() == psutil.STATUS_ZOMBIE


def test_runs_and_sweeps_on_a_cluster_that_loses_a_worker(toy, address):
    toy.write("features/_util.py", "STEP = 1")
    toy.write("features/mine.py", "from ._util import STEP\ndef value():\n    return STEP")
    toy.stages(
        "a: {kind: toy, plugin: features/mine.py, parts: 4, label: a, publish: out}",
        "stack: {kind: toy_stack, needs: a}",
        top="threads: 1\n",
    )
    assert "Using 2 workers with 1 thread each." in toy.ok("run", "--scheduler", address)
    on_cluster = toy.value(), toy.json("metrics.json")
    toy.run("--force")
    assert (toy.value(), toy.json("metrics.json")) == on_cluster

    # Trials spread over both workers, and end when their coordinator is killed.
    toy.hold("trial")
    sweep = toy.start("sweep", "--trials", 5, "--scheduler", address)
    toy.wait_for(lambda: len(toy.began("trial")) == 2)
    children = [psutil.Process(pid) for pid in toy.began("trial")]
    assert {child.ppid() for child in children} == {worker.pid for worker in toy.processes[1:3]}
    sweep.kill()
    toy.wait_for(lambda: all(map(gone, children)))
    toy.release("trial")
    toy.ok("sweep", "--trials", 5, "--scheduler", address)
    counts = toy.json("sweep/summary.json")["trials"]
    assert (counts["complete"] + counts["pruned"], counts["failed"]) == (5, 2)

    # The workers see an edited helper, and a fit whose worker dies is done by the other.
    toy.write("features/_util.py", "STEP = 100")
    earlier = set(toy.began("a"))
    toy.hold("a")
    run = toy.start("run", "--scheduler", address)
    (fitting,) = toy.wait_for(lambda: set(toy.began("a")) - earlier)
    (worker,) = [worker for worker in toy.processes[1:3] if worker.pid == psutil.Process(fitting).ppid()]
    worker.kill()
    toy.wait_for(lambda: len(set(toy.began("a")) - earlier) == 2)
    toy.release("a")
    assert run.wait() == 0, run.log.read_text()
    assert toy.value() == 106


def test_predictions_on_a_cluster_equal_local_ones(toy, address):
    toy.write(
        "stages.yaml",
        """
        version: 1
        protocol: completion
        threads: 1
        data: {needs: [simulate]}
        split: {folds: 2}
        stages:
          simulate: {answers: 4000}
          encodings: {kind: target_encoding, keys: [question, student]}
          meta: {models: {lightgbm: {rounds: 20}}}
          stack: {needs: [meta], models: []}
        """,
    )
    toy.ok("new-feature", "mine")
    predictions = toy.outputs / "predictions.csv"
    assert "mine" in toy.run("predictions", "--scheduler", address)
    on_cluster = predictions.read_bytes()
    shutil.rmtree(toy.outputs)
    assert toy.start("run", "predictions").wait() == 0
    assert predictions.read_bytes() == on_cluster
    assert len(set(on_cluster.splitlines())) > 100


def test_a_worker_with_other_code_refuses_the_job(toy, monkeypatch):
    from dataclasses import replace

    from pipeline.engine import cluster, executors

    def build_as_if_upgraded(job, progress):
        return cluster._build_checked(replace(job, code={**job.code, "pydantic": "99.0"}))

    monkeypatch.setattr(executors, "build", build_as_if_upgraded)
    toy.stages("a: {kind: toy, label: a}")
    assert "A worker has a different pydantic" in toy.error()
    assert not toy.began("a")
