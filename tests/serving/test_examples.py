import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import polars as pl
import pytest

import pipeline

pytestmark = pytest.mark.filterwarnings("ignore::pipeline.errors.DataWarning")
ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "production"


@pytest.fixture
def service(copy):
    """A client of the example service, which runs with two workers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, EXAMPLES / "service.py", copy, "--port", str(port), "--workers", "2"]
    options = {"trust_env": False, "timeout": 120, "headers": {"Connection": "close"}}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield httpx.Client(base_url=f"http://127.0.0.1:{port}", **options), server
        finally:
            server.terminate()


def from_each_worker(client, server):
    """How many answers each worker's model holds."""
    found = {}
    for _ in range(3_000):
        assert server.poll() is None
        try:
            health = client.get("/health").json()
            found[health["worker"]] = health["answers"]
        except httpx.ConnectError:
            time.sleep(0.1)
        if len(found) == 2:
            break
        time.sleep(0.05)
    return list(found.values())


def test_the_service_answers_from_every_worker_and_follows_the_nightly_job(service, copy, model, world, log):
    client, server = service
    assert from_each_worker(client, server) == [2_000, 2_000]
    asked = {"rows": [{"user_id": "a", "item_id": 2}], "history": world.history("a", [1] * 5).to_dicts()}
    assert client.post("/predict", json=asked).json() == model.predict(asked["rows"], asked["history"]).to_dicts()
    assert client.post("/explain", json=asked).json()[0]["reason"] == "a typical answer"
    assert client.post("/mastery", json={"students": ["s1"]}).json()[-1]["answers"] == 25
    assert len(client.post("/recommend", json={"students": ["s1"], "n": 3}).json()) == 3
    refused = client.post("/predict", json={"rows": [{"user_id": "a"}]})
    assert refused.status_code == 422 and "item_id" in refused.json()["detail"]

    pl.concat([log, world.log(20, seed=9, name="n", day=1).drop("ability")]).write_csv(copy / "log.csv")
    nightly = [sys.executable, EXAMPLES / "nightly.py", copy / "stages.yaml", copy / "log.csv"]
    assert subprocess.run(nightly, check=False).returncode == 0
    assert len(list((copy / "checkups").glob("*.json"))) == 1
    assert from_each_worker(client, server) == [2_500, 2_500]


def test_the_nightly_job_keeps_a_faulty_export_out(cli, copy, world, log):
    import runpy

    flipped = world.log(20, seed=6, name="n", day=7).drop("ability").with_columns(correct=1 - pl.col("correct"))
    pl.concat([log, flipped]).write_csv(copy / "log.csv")
    main = runpy.run_path(str(EXAMPLES / "nightly.py"))["main"]
    main.__globals__["chalkboost"] = lambda *arguments: cli(*arguments)[0]
    assert main(copy / "stages.yaml", copy / "log.csv") == 4
    assert pipeline.load(copy).answers == len(log)
