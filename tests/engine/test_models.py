"""A model is put in place in one step, checked when it is read, and kept as a version."""

import json
import os
import random
import shutil
import threading
import time
from pathlib import Path

import pytest

from pipeline import folders
from pipeline.errors import UserError
from pipeline.files import file_digest
from pipeline.folders import SEAL, read_whole, seal, writing_whole
from pipeline.planning.models import install_model
from pipeline.planning.plan import Workspace, model_folder


def values(folder):
    """Every value in a toy model. A whole one has just one."""
    return {int((folder / name).read_text()) for name in ["value.txt", *(f"copy-{n}.txt" for n in range(20))]}


def writer(value):
    def write(folder):
        for name in ["value.txt", *(f"copy-{n}.txt" for n in range(20))]:
            (folder / name).write_text(str(value))

    return write


def save(target, value):
    with writing_whole(target) as draft:
        writer(value)(draft)


def served(toy, version=None):
    (value,) = read_whole(model_folder(toy.config, version), values)
    return value


def numbers(toy):
    return [version.number for version in Workspace(toy.config).versions.all()]


@pytest.fixture
def trained(toy):
    toy.stages("a: {kind: toy, add: 1, publish: model, label: a}")
    toy.run()
    return toy


@pytest.fixture(params=["exchange", "two renames"])
def swap(request, monkeypatch):
    if request.param != "exchange":
        monkeypatch.setattr(folders, "_exchange", lambda first, second: False)


@pytest.mark.parametrize("fault", ["edit", "delete", "mix", "seal", "no seal"])
def test_a_damaged_or_mixed_model_is_refused(tmp_path, fault):
    model, other = tmp_path / "model", tmp_path / "other"
    save(model, 1), save(other, 2)
    (model / "model.json").write_text('{"format": 2}')
    {
        "edit": lambda: (model / "copy-3.txt").write_text("2"),
        "delete": (model / "copy-3.txt").unlink,
        "mix": lambda: shutil.copy(other / SEAL, model),
        "seal": lambda: (model / SEAL).write_text("{"),
        "no seal": (model / SEAL).unlink,
    }[fault]()
    with pytest.raises(UserError, match="damaged"):
        read_whole(model, values)


def test_a_copy_opens_beside_compiled_code_and_notes_and_seals_repeat(tmp_path):
    save(tmp_path / "model", 1)
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy")
    (copy / "__pycache__").mkdir()
    (copy / "__pycache__" / "kernel.nbi").touch()
    seal(copy)
    assert (copy / SEAL).read_bytes() == (tmp_path / "model" / SEAL).read_bytes()
    (copy / "notes.txt").touch()
    assert read_whole(copy, values) == {1}


def test_saving_never_replaces_what_is_not_a_model(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    for target in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(UserError, match="not a saved model"):
            save(target, 1)
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_a_model_replaced_while_it_is_read_is_read_again(tmp_path, swap):
    model, seen = tmp_path / "model", []
    save(model, 1)

    def read(folder):
        first = values(folder)
        if not seen:
            save(model, 2)
        seen.append(first | values(folder))
        return seen[-1]

    assert read_whole(model, read) == {2}
    assert seen == [{1, 2}, {2}]


def test_an_install_that_dies_at_any_step_leaves_a_whole_model(trained, swap, monkeypatch):
    """Each change to a folder is in turn the last that happens, as after a kill."""
    trained.write("outputs/model/notes.txt", "mine")
    budget = None

    def dying(change):
        def call(*arguments, **options):
            nonlocal budget
            if budget is not None and (budget := budget - 1) < 0:
                raise KeyboardInterrupt
            return change(*arguments, **options)

        return call

    for owner, name in ((Path, "rename"), (Path, "replace"), (shutil, "rmtree"), (folders, "_exchange")):
        monkeypatch.setattr(owner, name, dying(getattr(owner, name)))
    for steps in range(100):
        before, budget = served(trained), steps
        try:
            Workspace(trained.config).versions.install(writer(100 + steps), "update")
            break
        except KeyboardInterrupt:
            budget = None
            assert served(trained) in (before, 100 + steps)
    assert 10 < steps < 99
    assert served(trained) == 100 + steps
    assert (trained.outputs / "model" / "notes.txt").read_text() == "mine"


def test_loads_beside_runs_and_kills_see_only_whole_models(trained):
    seen, done, rng = [], threading.Event(), random.Random(0)

    def load():
        while not done.wait(0.002):
            try:
                seen.append(read_whole(model_folder(trained.outputs / "model"), values))
            except Exception as error:
                seen.append({error, None})

    (loader := threading.Thread(target=load)).start()
    try:
        for add in range(2, 12):
            trained.run("--set", f"a.add={add}")
        for add in (20, 21):
            process = trained.start("run", "--set", f"a.add={add}")
            trained.wait_for(lambda pid=process.pid: pid in trained.began("a"))
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
            process.wait()
    finally:
        done.set()
        loader.join()
    assert all(len(each) == 1 for each in seen)
    assert len(set().union(*seen)) > 1


def test_the_last_few_are_kept_listed_loaded_and_cleaned(trained):
    for add in range(2, 8):
        trained.run("--set", f"a.add={add}")
    assert numbers(trained) == [3, 4, 5, 6, 7]
    assert (served(trained), served(trained, 4)) == (7, 4)
    assert trained.ok("versions").splitlines()[-1].split()[-5:-3] == ["run", "7"]
    with pytest.raises(UserError, match="Choose from: 3, 4"):
        served(trained, 1)
    trained.ok("rollback", "--to", 3)
    trained.write("outputs/models/4/notes.txt", "mine")
    assert "versions 5." in trained.ok("clean", "--dry-run")
    trained.ok("clean")
    assert numbers(trained) == [3, 4, 6, 7]


def test_a_rollback_holds_until_a_run_makes_a_new_model(trained):
    assert "no earlier model" in trained.error("rollback")
    trained.run("--set", "a.add=2")
    trained.ok("rollback")
    (trained.outputs / "model" / "value.txt").unlink()
    assert "stays rolled back to version 1" in trained.ok("run", "--set", "a.add=2")
    assert served(trained) == 1
    trained.run("--set", "a.add=2", "--force")
    assert (served(trained), numbers(trained)) == (2, [1, 2])
    trained.ok("rollback")
    trained.run("--set", "a.add=3")
    assert served(trained) == 3


def test_an_installed_model_is_a_version_and_a_run_follows_the_data_again(trained):
    for _ in range(2):
        assert install_model(trained.config, writer(9))[0].number == 2
    assert served(trained) == 9
    assert "version 3" in trained.ok("run")
    assert (served(trained), served(trained, 2)) == (1, 9)


def test_the_users_files_edits_and_modes_survive(trained):
    model = trained.outputs / "model"
    trained.write("outputs/model/notes/mine.txt", "notes")
    model.chmod(0o700)
    (model / "copy-1.txt").chmod(0o600)
    for number in (1, 2):
        trained.write("outputs/model/value.txt", f"edit {number}")
        assert f"kept as value.kept-{number}.txt" in trained.ok("run", "--set", f"a.add={number}")
    assert served(trained) == 2
    if os.name == "posix":
        modes = [path.stat().st_mode & 0o777 for path in (model, model / "copy-1.txt", trained.outputs / "models/2")]
        assert modes == [0o700, 0o600, 0o700]
    trained.run("--set", "a.publish=other")
    left = {path.name: path.read_text() for path in model.rglob("*.txt")}
    assert left == {"mine.txt": "notes", "value.kept-1.txt": "edit 1", "value.kept-2.txt": "edit 2"}


def test_a_model_of_the_first_release_becomes_a_version(toy):
    toy.stages("a: {kind: toy, add: 1, publish: model}")
    model = toy.outputs / "model"
    toy.write("outputs/model/model.json", '{"format": 1, "nodes": []}')
    toy.write("outputs/model/data/answers", "old")
    names = ("model/model.json", "model/data/answers")
    ledger = {name: {"task": "a", "digests": [file_digest(toy.outputs / name)]} for name in names}
    toy.write("outputs/.published.json", json.dumps(ledger))
    toy.write("outputs/model/data/notes.txt", "mine")
    assert read_whole(model, lambda folder: (folder / "data/answers").read_text()) == "old"
    toy.run()
    assert (served(toy), [path.name for path in (model / "data").iterdir()]) == (1, ["notes.txt"])
    toy.ok("rollback")
    assert read_whole(model, lambda folder: (folder / "data/answers").read_text()) == "old"
