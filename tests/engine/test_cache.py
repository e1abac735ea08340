import os
import random
import shutil
import subprocess
import sys

import pytest

from pipeline.engine import hashing
from pipeline.engine.code import Closures
from pipeline.engine.keys import changes
from pipeline.engine.task import Task
from pipeline.planning import run_project

HELPER = "STEP = 1\n\ndef bump(x):\n    return x * STEP + 1\n"
PLUGIN = "from ._util import bump\n\ndef value():\n    return bump(1)\n"


@pytest.fixture
def chain(toy, monkeypatch):
    # Trust every stamp at once, so that remembered digests are under test too.
    monkeypatch.setattr(hashing, "_SETTLED_NS", 0)
    toy.write("features/_util.py", HELPER)
    toy.write("features/mine.py", PLUGIN)
    toy.write("numbers.csv", "0 1 1")
    toy.stages(
        "raw: {kind: toy, file: numbers.csv}",
        "a: {kind: toy, plugin: features/mine.py}",
        "other: {kind: toy, add: 5}",
        "end: {kind: toy, needs: [raw, a], publish: out}",
    )
    assert sorted(toy.run()) == ["a", "end", "other", "raw"]
    assert toy.value() == 4
    return toy


def test_an_edited_helper_reruns_its_users_and_their_consumers_only(chain):
    chain.write("features/_util.py", HELPER.replace("+ 1", "+ 100"))
    assert (chain.run(), chain.value()) == (["a", "end"], 103)
    chain.write("features/_util.py", HELPER.replace("+ 1", "+ 100").replace("STEP = 1", "STEP = 2"))
    assert (chain.run(), chain.value()) == (["a", "end"], 104)


def test_a_library_upgrade_reruns_only_stages_that_use_it(chain, tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    site.mkdir()
    (site / "toyboost.py").write_text("")

    def install(version):
        for old in site.glob("*.dist-info"):
            shutil.rmtree(old)
        (info := site / f"toyboost-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: toyboost\nVersion: {version}\n")
        (info / "top_level.txt").write_text("toyboost\n")

    install("1.0")
    monkeypatch.syspath_prepend(site)
    chain.write("features/_util.py", HELPER + "\ndef later():\n    import toyboost\n")
    chain.run()
    install("2.0")
    assert "toyboost 1.0 -> 2.0" in chain.ok("run", "--dry-run")
    assert chain.run() == ["a"]


def test_comments_layout_key_order_and_file_times_rerun_nothing(chain):
    chain.write("features/_util.py", "# why\nSTEP=1\ndef bump( x ):\n  return (x*STEP+1)  # more\n")
    chain.stages(
        "end: {publish: out, needs: [raw, a], kind: toy}  # last",
        "other: {add: 5, kind: toy, parts: 0}",
        "a: {plugin: features/mine.py, kind: toy}",
        "raw: {file: numbers.csv, kind: toy}",
        top="threads: 1\n",
    )
    os.utime(chain.root / "numbers.csv", (1e9, 1e9))
    assert chain.run() == []


def test_consumers_stay_cached_when_new_code_gives_the_same_output(chain):
    chain.write("features/_util.py", HELPER.replace("x * STEP + 1", "1 + x"))
    assert chain.run() == ["a"]


def test_a_moved_project_is_still_cached(chain, tmp_path):
    shutil.copytree(chain.root, tmp_path / "elsewhere")
    assert run_project(tmp_path / "elsewhere" / "stages.yaml", quiet=True).ran == []


def test_a_dry_run_gives_old_and_new_values_and_writes_nothing(chain):
    def snapshot():
        return {path: hashing.stamp(path) for path in chain.root.rglob("*")}

    chain.config.write_text(chain.config.read_text().replace("numbers.csv}", "numbers.csv, add: 3}"))
    before = snapshot()
    lines = dict(line.split(maxsplit=1) for line in chain.ok("run", "--dry-run").splitlines())
    assert lines == {
        "raw": "would run: add: 0 -> 3",
        "a": "cached",
        "other": "cached",
        "end": "would run if the output of raw changes",
    }
    assert snapshot() == before


def test_changes_are_told_inside_named_blocks_and_inputs_are_counted():
    def parts(components, inputs):
        nodes = [{"name": "time"}, {"name": "svd", "components": components}]
        return {"params": {"nodes": nodes}, "files": {}, "code": {}, "inputs": inputs}

    assert changes(parts(8, {"a": "1", "b": "1", "c": "1"}), parts(3, {"a": "2", "b": "2", "c": None, "d": None})) == [
        "nodes.svd.components: 8 -> 3",
        "input 'd' added",
        "input 'a' and 1 more changed",
    ]


def test_a_same_sized_edit_with_its_time_put_back_is_noticed(chain):
    path = chain.root / "numbers.csv"
    before = path.stat()
    path.write_text("0 1 0")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (chain.run(), chain.value()) == (["raw", "end"], 3)


@pytest.mark.parametrize("damage", ["", "9", None])
def test_a_damaged_artifact_is_rebuilt(chain, damage):
    path = run_project(chain.config, quiet=True).artifacts["raw"] / "result" / "value.txt"
    path.unlink() if damage is None else path.write_text(damage)
    assert "missing or damaged" in chain.ok("run", "--dry-run")
    assert (chain.run(), chain.value()) == (["raw"], 4)


def test_truncated_bookkeeping_is_a_miss(chain):
    for path in (chain.outputs / "cache").rglob("*.json"):
        path.write_bytes(path.read_bytes()[:20])
    assert (len(chain.run()), chain.value()) == (4, 4)


def test_a_new_file_in_a_watched_folder_changes_the_plan(toy):
    toy.write("parts/one", "1")
    toy.stages("a: {kind: toy, folder: parts, publish: out}")
    toy.run()
    toy.write("parts/two", "2")
    assert (toy.run(), toy.value()) == (["a"], 3)


def test_named_stages_and_force(chain):
    assert chain.run("end", "--force") == ["end"]
    assert chain.run("raw", "--set", "raw.add=1") == ["raw"]
    assert chain.value() == 4
    assert len(chain.run("--force")) == 4
    assert "Did you mean 'other'?" in chain.error("run", "othre")


def test_a_full_hit_imports_no_stage_or_library(chain):
    script = "import sys; from pipeline.cli import main; main(['run', sys.argv[1]]); print(*sys.modules)"
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script, chain.config], capture_output=True, text=True, check=True)
    modules = set(done.stdout.splitlines()[-1].split())
    assert "pipeline.engine.store" in modules
    assert not modules & {"pydantic", "polars", "numpy", "numba", "lightgbm", "ruamel.yaml", "pipeline.stages.toy"}


def test_a_compiled_kernel_follows_a_helper_in_another_file(toy):
    kernel = "import numba\n{}\n@numba.njit(cache=True)\ndef {}():\n    return {}\n"
    toy.write("features/mine.py", kernel.format("from ._util import step", "value", "step() + 1"))
    toy.stages("a: {kind: toy, plugin: features/mine.py, publish: out}")
    for step in (1, 100):
        toy.write("features/_util.py", kernel.format("", "step", step))
        assert toy.start("run").wait() == 0
        assert toy.value() == step + 1


def test_the_key_follows_exactly_the_files_that_are_imported(tmp_path):
    forms = [
        "from . import {0}",
        "from .{0} import X",
        "def f():\n    from .{0} import X",
        "try:\n    pass\nexcept OSError:\n    from . import {0} as other",
        "if TYPE_CHECKING:\n    pass\nelse:\n    from .{0} import *",
    ]
    rng = random.Random(0)

    def code():
        task = Task("t", "json:loads", sources={"plugin": tmp_path / "m0.py"})
        return Closures(hashing.Memo(tmp_path)).of(task).parts

    for _ in range(15):
        edges = {number: rng.sample(range(6), rng.randrange(3)) for number in range(6)}
        for number, targets in edges.items():
            lines = [rng.choice(forms).format(f"m{target}") for target in targets]
            lines += [f"if TYPE_CHECKING:\n    from . import m{rng.randrange(6)}", "X = 1\n"]
            (tmp_path / f"m{number}.py").write_text("\n".join(lines))
        reached = {0}
        for _ in edges:
            reached |= {target for number in reached for target in edges[number]}
        for number in edges:
            before, path = code(), tmp_path / f"m{number}.py"
            path.write_text(path.read_text().replace("X = 1", "X = 2"))
            assert (code() != before) == (number in reached)


def test_the_key_covers_lazy_exports_and_templates_of_a_package(tmp_path, monkeypatch):
    (tmp_path / "toykit" / "templates").mkdir(parents=True)
    (tmp_path / "toykit" / "__init__.py").write_text("if TYPE_CHECKING:\n    from toykit.deep import thing\n")
    for name in ("deep.py", "unused.py", "templates/page.html"):
        (tmp_path / "toykit" / name).write_text("")
    (tmp_path / "mine.py").write_text("from toykit import thing")
    monkeypatch.syspath_prepend(tmp_path)
    code = Closures(hashing.Memo(tmp_path)).of(Task("t", "json:loads", sources={"plugin": tmp_path / "mine.py"}))
    expected = {"python", "./mine.py", "toykit/__init__.py", "toykit/deep.py", "toykit/templates/page.html"}
    assert set(code.parts) == expected


def test_any_sequence_of_edits_gives_the_answer_of_a_fresh_run(chain):
    rng, numbers, step, add = random.Random(1), [0, 1, 1], 1, 0
    for _ in range(20):
        match rng.randrange(4):
            case 0:
                numbers[rng.randrange(3)] ^= 1
                chain.write("numbers.csv", " ".join(map(str, numbers)))
            case 1:
                step = rng.randrange(4)
                chain.write("features/_util.py", HELPER.replace("STEP = 1", f"STEP = {step}"))
            case 2:
                add = rng.randrange(3)
            case 3:
                chain.ok("clean")
        chain.run("--set", f"a.add={add}")
        assert chain.value() == sum(numbers) + step + 1 + add
