import pytest

from pipeline.engine.pruning import size_of
from pipeline.planning import run_project


@pytest.fixture
def variants(toy):
    toy.stages("a: {kind: toy, label: a}", "b: {kind: toy, needs: a, label: b}")
    toy.run()
    return toy


def test_pruning_to_a_size_keeps_the_config_and_the_newest(variants):
    for add in range(1, 51):
        variants.run("a", "--set", f"a.add={add}")
    variants.write("outputs/cache/artifacts/mine/notes.txt", "")
    before, artifacts = variants.entries(), variants.outputs / "cache" / "artifacts"
    preview = variants.ok("clean", "--max-size", "5kB", "--dry-run")
    assert variants.entries() == before
    assert variants.ok("clean", "--max-size", "5kB") == preview.replace("Would free", "Freed")
    assert 4000 < size_of(artifacts) <= 5000
    assert variants.run("a", "--set", "a.add=50") == []
    assert variants.run("a", "--set", "a.add=1") == ["a"]
    variants.ok("clean")
    assert len(variants.entries()) == 3
    assert "mine" in variants.entries()
    assert variants.run() == []


def test_what_a_live_run_uses_survives_and_a_dead_runs_does_not(variants):
    variants.hold("b")
    process = variants.start("run", "--set", "a.add=7")
    variants.wait_for(lambda: process.pid in variants.began("b"))
    variants.ok("clean")
    assert len(variants.entries()) == 4
    process.kill()
    process.wait()
    variants.ok("clean")
    assert len(variants.entries()) == 2


def test_work_that_may_still_be_reused_after_an_edit_is_kept(variants):
    variants.config.write_text(variants.config.read_text().replace("label: a", "label: same_output"))
    variants.ok("clean")
    assert run_project(variants.config, quiet=True).ran == ["a"]


def test_a_bad_size_is_refused(variants):
    assert "500MB or 5GB" in variants.error("clean", "--max-size", "lots")
