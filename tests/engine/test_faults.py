import errno
import os
import random
import shutil
import time

import psutil
import pytest

from pipeline.engine.records import records


def test_a_killed_run_resumes_with_its_finished_parts(toy):
    toy.stages("a: {kind: toy, add: 1, label: a}", "fit: {kind: toy, needs: a, parts: 5, label: fit, publish: out}")
    toy.hold("fit2")
    process = toy.start("run")
    toy.wait_for(lambda: toy.began("fit2"))
    process.kill()
    process.wait()
    toy.release("fit2")
    assert (toy.run(), toy.value()) == (["fit"], 16)
    assert [len(toy.began(label)) for label in ("a", "fit0", "fit1", "fit2", "fit3")] == [1, 1, 1, 2, 1]
    assert not list(toy.outputs.rglob("draft-*"))


def test_kills_at_random_moments_never_spoil_the_answer(toy):
    toy.stages("fit: {kind: toy, parts: 30, label: fit, publish: out}")
    rng = random.Random(0)
    for add in range(4):
        process = toy.start("run", "--set", f"fit.add={add}")
        toy.wait_for(lambda pid=process.pid: pid in toy.began("fit0"))
        time.sleep(rng.uniform(0, 0.08))
        process.kill()
        process.wait()
        toy.run("--set", f"fit.add={add}")
        assert toy.value() == 31 * add + sum(range(30))
    assert [path.name for path in (toy.outputs / "out").iterdir()] == ["value.txt"]


def test_workers_end_with_a_killed_run(toy):
    toy.stages("a: {kind: toy, label: a}")
    toy.hold("a")
    process = toy.start("run", "--workers", 2)
    worker = psutil.Process(toy.wait_for(lambda: toy.began("a"))[0])
    assert worker.pid != process.pid
    process.kill()
    toy.wait_for(lambda: not psutil.pid_exists(worker.pid) or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_file_saved_during_a_run_is_not_cached_under_its_old_key(toy):
    toy.write("numbers.csv", "1")
    toy.stages("a: {kind: toy, file: numbers.csv, label: a, publish: out}")
    toy.hold("a")
    process = toy.start("run")
    toy.wait_for(lambda: toy.began("a"))
    toy.write("numbers.csv", "2")
    toy.release("a")
    assert process.wait() == 1
    assert "changed while" in process.log.read_text()
    toy.write("numbers.csv", "1")
    assert (toy.run(), toy.value()) == (["a"], 1)


@pytest.mark.parametrize(
    ("mode", "workers", "message"),
    [
        ("refuse", 1, "Error: The toy refuses."),
        ("refuse", 2, "Error: The toy refuses."),
        ("crash", 2, "'a' was not built. The worker process exited with code 9"),
        ("full", 1, "filled up while building 'a'"),
    ],
)
def test_a_failed_run_says_why_and_leaves_earlier_results(toy, mode, workers, message):
    toy.stages("a: {kind: toy, add: 1, publish: out}")
    toy.run()
    earlier = toy.json("run.json")
    assert message in toy.error("run", "--set", f"a.mode={mode}", "--workers", workers)
    assert (toy.value(), toy.json("run.json")) == (1, earlier)


def test_a_disk_that_fills_while_publishing_leaves_all_earlier_results(toy, monkeypatch):
    toy.stages("a: {kind: toy, add: 1, publish: first}", "b: {kind: toy, needs: a, publish: second}")
    toy.run()

    def copy_until_full(source, target, copy=shutil.copyfile):
        if target.parent.name == "second":
            raise OSError(errno.ENOSPC, "No space left on device")
        copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", copy_until_full)
    assert "Free some space" in toy.error("run", "--set", "a.add=2")
    assert (toy.value("first"), toy.value("second")) == (1, 1)


def test_read_only_outputs_give_a_clear_error(toy):
    toy.stages("a: {kind: toy, add: 1, publish: out}")
    toy.run()
    folders = [toy.outputs, *filter(os.path.isdir, toy.outputs.rglob("*"))]
    for folder in folders:
        folder.chmod(0o555)
    try:
        if os.access(toy.outputs, os.W_OK):
            pytest.skip("this user can write anywhere")
        assert "Permission denied" in toy.error("run", "--set", "a.add=2")
        assert toy.value() == 1
    finally:
        for folder in folders:
            folder.chmod(0o755)


def test_only_files_that_were_published_are_replaced_or_removed(toy):
    toy.stages("a: {kind: toy, add: 1, publish: out}", "b: {kind: toy, publish: extra}")
    toy.write("outputs/out/value.txt", "my own")
    toy.write("outputs/extra/notes.txt", "my notes")
    assert "kept as value.kept-1.txt" in toy.ok("run")
    toy.write("outputs/out/value.txt", "my edit")
    toy.run("--force", "--set", "b.enabled=false")
    toy.ok("clean")
    found = {path.name: path.read_text() for name in ("out", "extra") for path in (toy.outputs / name).iterdir()}
    assert found == {
        "value.txt": "1",
        "value.kept-1.txt": "my own",
        "value.kept-2.txt": "my edit",
        "notes.txt": "my notes",
    }


def test_unchanged_results_are_not_copied_again_and_deleted_ones_come_back(toy):
    toy.stages("a: {kind: toy, add: 1, publish: out}")
    toy.run()
    path = toy.outputs / "out" / "value.txt"
    first = path.stat().st_ino
    toy.run("--force")
    assert path.stat().st_ino == first
    path.unlink()
    assert (toy.run(), toy.value()) == ([], 1)


def test_runs_that_change_something_are_recorded(toy):
    toy.write("numbers.csv", "1")
    toy.stages("a: {kind: toy, file: numbers.csv}")
    toy.run()
    toy.run()
    toy.write("numbers.csv", "2")
    toy.run("--set", "a.add=5", "--set", "b.kind=toy")
    first, second = records(toy.outputs)
    assert [record.file("a", "result/value.txt").read_text() for record in (first, second)] == ["1", "7"]
    assert first.config["stages"]["a"]["knobs"]["first"] == {"depth": 1, "rate": 0.5}
    assert second.changes_since(first) == ["a.add: 0 -> 5", "b added", "file 'numbers' changed"]


def test_a_run_prints_summaries_as_plain_text_and_measures_stages(toy):
    toy.stages("a: {kind: toy}", "b: {kind: toy, needs: a, publish: out}")
    toy.run()
    output = toy.ok("run")
    for text in ("Toy [bold]", "=[red]x", "timed: ['a']", str(toy.outputs)):
        assert text in output
    for stage in toy.json("run.json")["stages"]:
        assert (stage["status"], stage["seconds"]) == ("cached", 0)
        assert stage["peak_mb"] > 10


def test_two_workers_on_two_cpus_get_one_thread_each(toy, monkeypatch):
    monkeypatch.setattr("pipeline.engine.resources._INHERITED", "")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "2")
    toy.stages("a: {kind: toy, mode: threads}")
    output = toy.ok("run", "--workers", 2)
    assert "Using 2 workers with 1 thread each." in output
    assert "pools: [1]" in output


def test_the_threads_setting_reaches_every_library(toy):
    toy.stages("a: {kind: toy, mode: threads}", top="threads: 1\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS", "NUMBA_NUM_THREADS"):
            patch.setenv(name, "2")
        process = toy.start("run")
    assert process.wait() == 0
    assert "pools: [1]" in process.log.read_text()
