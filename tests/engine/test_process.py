"""Living inside another program's process."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from pipeline.engine.libraries import Libraries


def python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    done = subprocess.run([sys.executable, "-c", f"if True:{code}"], env=inherited | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


@pytest.mark.parametrize("first", ["pass", "import numpy"])
def test_a_run_leaves_the_environment_and_thread_pools_as_they_were(toy, first):
    toy.stages("a: {kind: toy, mode: threads}", top="threads: 1\n")
    output = python(f"""
        import os, threadpoolctl, loky, pipeline
        {first}
        before = dict(os.environ)
        pipeline.run({str(toy.config)!r})
        assert not [name for name, _ in os.environ.items() ^ before.items() if "THREADS" in name]
        import polars
        sizes = {{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}} | {{polars.thread_pool_size()}}
        assert min(sizes) >= min(loky.cpu_count(), 2), sizes""")
    assert "pools: [1" in output


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_what_to_do_only_if_its_parent_began():
    output = python("""
        import os
        from pipeline.engine.resources import refuse_forked
        for _ in range(2):
            if not os.fork():
                try:
                    print(refuse_forked(), flush=True)
                except Exception as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
            refuse_forked()""")
    assert output.startswith("None\nThis process was forked")


def test_a_commands_idle_threads_sleep_soon_unless_the_user_has_chosen():
    code = """
        import os
        from pipeline.engine.resources import own_process
        os.environ.pop("GOMP_SPINCOUNT", None), os.environ.pop("OMP_WAIT_POLICY", None)
        os.environ["KMP_BLOCKTIME"] = "7"
        own_process()
        print(os.environ["GOMP_SPINCOUNT"], os.environ["KMP_BLOCKTIME"])"""
    assert python(code) == "3000 7\n"


def test_a_kernel_runs_where_nothing_can_be_written(tmp_path):
    (tmp_path / "sums.py").write_text("from pipeline.compiled import kernel\n@kernel\ndef two():\n    return 2\n")
    (blocked := tmp_path / "__pycache__").touch()  # No user can make a folder below a file.
    code = f"\n import sys; sys.path.append({str(tmp_path)!r}); import sums; print(sums.two())"
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "below"))
    assert python(code, **nowhere) == "2\n"


def test_lightgbm_loads_alone_and_is_whole_for_whoever_imports_it_later():
    python("""
        import sys
        from pipeline.training.learners._lightgbm_import import import_lightgbm
        assert import_lightgbm().Booster and not {"sklearn", "pandas"} & sys.modules.keys()
        import lightgbm
        assert lightgbm.LGBMClassifier(n_estimators=3).get_params()["n_estimators"] == 3""")


@pytest.mark.parametrize(
    ("module", "name"), [("sklearn", "scikit-learn"), ("numpy", "numpy"), ("ruamel", "ruamel.yaml")]
)
def test_a_module_has_its_distributions_version(module, name):
    assert version(name) in Libraries().version(module).split()
    assert not Libraries().version(module[:-1])
