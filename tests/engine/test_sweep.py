import math
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from types import SimpleNamespace

import optuna
import pytest

from pipeline.planning import run_project
from pipeline.sweep import display, plots, search
from pipeline.sweep.display import flatness
from pipeline.sweep.trial import is_behind

LEFT = "stack.models.left"
draw_history, draw_importance = plots.plot_history, plots.plot_importance


@pytest.fixture
def project(toy, monkeypatch):
    monkeypatch.setattr(plots, "plot_history", lambda *arguments: None)
    monkeypatch.setattr(plots, "plot_importance", lambda *arguments: None)
    toy.write("numbers.csv", "1")
    toy.stages("a: {kind: toy, file: numbers.csv, label: a}", "stack: {kind: toy_stack, needs: a}")
    return toy


def set_space(project, *lines):
    project.config.write_text(project.config.read_text() + "sweep:\n" + "".join(f"  {line}\n" for line in lines))


def url(project):
    return f"sqlite:///{project.outputs / 'sweep' / 'study.db'}"


def trials(project):
    """The trials of the one study, as any Optuna tool would load them."""
    return optuna.load_study(study_name=None, storage=url(project)).trials


def states(project):
    return Counter(trial.state.name for trial in trials(project))


def points(project):
    return [tuple(trial.params.items()) for trial in trials(project)]


def test_the_default_space_finds_better_settings_cheaply(project, monkeypatch):
    monkeypatch.setattr(plots, "plot_history", draw_history)
    monkeypatch.setattr(plots, "plot_importance", draw_importance)
    project.ok("sweep", "--trials", 14)
    first, *rest = trials(project)
    assert first.params == {f"{LEFT}.x": 0.9, "stack.models.right.x": 0.9}
    assert len(rest) == 13
    assert states(project)["PRUNED"] > 0
    # A trial fits only the learner that it changes, and a pruned one stops after a fold.
    assert (len(project.began("a")), len(project.began("fit"))) == (1, 6)
    assert len(project.began("trial")) == sum(len(trial.intermediate_values) for trial in rest) < 13 * 3
    assert len(project.began("holdout")) == 2
    summary = project.json("sweep/summary.json")
    start, best = (summary[name]["holdout"]["correct"]["log_loss"] for name in ("start", "best"))
    assert best < start - 0.2
    assert len(project.entries()) <= 1 + 2 * 8
    for name in ("history.png", "importance.png"):
        assert (project.outputs / "sweep" / name).read_bytes().startswith(b"\x89PNG")
    assert run_project(project.root / "best.yaml", quiet=True).ran == []
    assert project.json("metrics.json")["chosen"]["correct"]["log_loss"] == best


def test_importance_singles_out_the_setting_that_matters(project):
    set_space(project, f"{LEFT}.x: {{low: 0, high: 1}}", "a.knobs.first.rate: {low: 0, high: 1}")
    project.ok("sweep", "--trials", 16)
    shares = project.json("sweep/summary.json")["importance"]
    assert shares[f"{LEFT}.x"] > shares["a.knobs.first.rate"]


def test_best_yaml_keeps_untouched_defaults_and_a_users_edits(project):
    set_space(project, f"{LEFT}.x: [0.3]")
    project.write("best.yaml", "mine")
    assert "Every point in the space has been tried." in project.ok("sweep", "--trials", 5, "--set", "a.add=2")
    assert [path.read_text() for path in project.root.glob("best.kept-*")] == ["mine"]
    assert run_project(project.root / "best.yaml", quiet=True).ran == []
    assert project.json("metrics.json")["chosen"]["correct"]["log_loss"] == pytest.approx(0.79)


def test_resuming_and_parallel_workers_repeat_no_point(project):
    set_space(project, f"{LEFT}.x: {{low: 0, high: 1, step: 0.125}}")
    project.ok("sweep", "--trials", 3)
    before = points(project)
    project.ok("sweep", "--trials", 9, "--workers", 2)
    assert points(project)[:3] == before
    assert len(set(points(project))) == len(points(project)) == 9


def test_a_sweep_killed_three_times_ends_with_the_trials_asked_for(project):
    for _ in range(3):
        begun = len(project.began("trial"))
        process = project.start("sweep", "--trials", 20)
        project.wait_for(lambda begun=begun: len(project.began("trial")) > begun + 3)
        project.hold("trial")
        project.wait_for(lambda: "1 running" in status(project))
        process.kill()
        process.wait()
        project.release("trial")
        finished = [(trial.number, trial.value) for trial in trials(project) if trial.value is not None]
    project.ok("sweep", "--trials", 20)
    found = states(project)
    assert found["COMPLETE"] + found["PRUNED"] == 20
    assert found["RUNNING"] == 0 < found["FAIL"] <= 3
    assert {trial.user_attrs["reason"] for trial in trials(project) if trial.value is None} == {"interrupted"}
    assert set(finished) <= {(trial.number, trial.value) for trial in trials(project)}
    drawn = [point for point in points(project) if point]
    assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("inside_a_write", [False, True])
def test_ctrl_c_stops_at_once_and_the_sweep_resumes(project, monkeypatch, inside_a_write):
    other = sqlite3.connect(":memory:")

    def interrupt(*arguments):
        nonlocal other
        if inside_a_write:
            other = sqlite3.connect(project.outputs / "sweep" / "study.db")
            other.execute("begin immediate")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("pipeline.sweep.search." + ("Search._collect" if inside_a_write else "wait"), interrupt)
        code, output = project.attempt("sweep", "--trials", 2)
    other.close()
    assert (code, "the same command resumes" in output) == (130, True)
    assert states(project)["RUNNING" if inside_a_write else "FAIL"] == 1
    project.ok("sweep", "--trials", 2)
    assert (len(trials(project)), states(project)["FAIL"]) == (3, 1)


def status(project):
    return project.ok("sweep", "--status")


def test_a_kill_in_the_middle_of_a_study_write_loses_no_trial(project):
    project.ok("sweep", "--trials", 3)
    before, path = points(project), project.outputs / "sweep" / "study.db"
    torn_write = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('pragma cache_size = 1');"
        "db.execute('delete from trial_params');"
        "db.execute('update study_user_attributes set value_json = zeroblob(500000)'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", torn_write, path], check=False)
    assert path.with_name("study.db-journal").exists()
    for total in (4, 5):
        project.ok("sweep", "--trials", total)
        assert (points(project)[:3], len(points(project))) == (before, total)


def test_faulty_trials_are_recorded_and_the_sweep_goes_on(project, monkeypatch):
    ended, line = [], display.trial_line
    monkeypatch.setattr(display, "trial_line", lambda *trial: ended.append(trial) or line(*trial))
    # Once the start and three trials have ended, the clock jumps past the limit of the one that hangs.
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 91 * (len(ended) >= 4)))
    set_space(project, f"{LEFT}.fault: [raise, hang, kill, harmless]")
    project.ok("sweep", "--trials", 9, "--trial-timeout", "90s", "--workers", 2)
    ends = {trial.params[f"{LEFT}.fault"]: trial for trial in trials(project)[1:]}
    assert ends["harmless"].state.name == "COMPLETE"
    for fault, reason in {"raise": "the learner broke", "hang": "after 90 s", "kill": "The worker process"}.items():
        assert ends[fault].state.name == "FAIL"
        assert reason in ends[fault].user_attrs["reason"]


def test_a_streak_of_failures_stops_the_sweep(project):
    set_space(project, f"{LEFT}.fault: {[f'raise{number}' for number in range(9)]}")
    code, output = project.attempt("sweep")
    assert code == 1
    assert "5 trials in a row failed" in output
    assert states(project) == {"COMPLETE": 1, "FAIL": 5}


def test_the_time_limit_stops_a_long_trial_and_keeps_the_best(project):
    project.run()
    project.hold("trial")
    assert "Time is up." in project.ok("sweep", "--timeout", "4s")
    assert trials(project)[0].state.name == "COMPLETE"
    assert states(project)["RUNNING"] == 0
    assert run_project(project.root / "best.yaml", quiet=True).ran == []


def test_the_time_limit_says_so_when_no_trial_finished(project):
    project.hold("fit")
    assert "no trial finished" in project.error("sweep", "--timeout", "1s")
    assert not (project.root / "best.yaml").exists()


def test_changed_data_or_space_starts_a_new_study_and_says_why(project):
    project.ok("sweep", "--trials", 1)
    project.write("numbers.csv", "2")
    assert "not comparable: file 'numbers' changed" in project.ok("sweep", "--trials", 1)
    project.write("numbers.csv", "1")
    assert "Resuming" in project.ok("sweep", "--trials", 1)
    set_space(project, f"{LEFT}.x: {{low: 0.1, high: 1}}")
    assert f"sweep.{LEFT}.x.low: 0.0 -> 0.1" in project.ok("sweep", "--trials", 1)
    assert len(optuna.get_all_study_names(url(project))) == 3


def test_a_live_sweep_survives_clean_and_stops_when_its_data_changes(project):
    project.hold("trial")
    sweep = project.start("sweep", "--set", "a.add=1")
    project.wait_for(lambda: project.began("trial"))
    before = project.entries()
    project.ok("clean")
    assert project.entries() == before
    project.write("numbers.csv", "2")
    project.release("trial")
    assert sweep.wait() == 1
    assert "changed during the sweep" in sweep.log.read_text()
    assert sum(states(project).values()) - states(project)["FAIL"] == 2


def test_a_sweep_a_second_sweep_and_a_run_share_one_cache_while_status_is_polled(project):
    project.hold("a")
    first = project.start("sweep", "--trials", 8, "--workers", 4)
    builder = project.wait_for(lambda: project.began("a"))[0]
    run, second = project.start("run"), project.start("sweep", "--trials", 8)
    project.wait_for(lambda: f"Waiting for process {builder} on" in run.log.read_text())
    project.wait_for(lambda: f"Waiting for process {first.pid} on" in second.log.read_text())
    project.release("a")
    while first.poll() is None:
        assert status(project).startswith("sweep-")
        time.sleep(0.5)
    assert [process.wait() for process in (first, run, second)] == [0, 0, 0]
    assert (len(project.began("a")), len(project.began("fit"))) == (1, 6)
    assert len(set(points(project))) == len(points(project)) == 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{LEFT}.x: {{low: 0, high: 2}}", "cannot try 2"),
        (f"{LEFT}.xx: [0.1]", "Did you mean 'x'?"),
        ("toy.add: [1, 2]", "no effect on the loss"),
    ],
)
def test_a_bad_space_is_refused_before_any_trial(project, line, message):
    project.config.write_text(project.config.read_text() + "  toy:\n")
    set_space(project, line)
    output = project.error("sweep")
    assert "stages.yaml:7: " in output
    assert message in output
    assert not project.began("a")


def test_a_damaged_study_is_reported_and_left_alone(project):
    project.write("outputs/sweep/study.db", "not a database" * 100)
    assert "cannot be used" in project.error("sweep")
    assert (project.outputs / "sweep" / "study.db").read_text() == "not a database" * 100


@pytest.mark.parametrize("text", ["soon", "0", "8x", "5ms"])
def test_a_bad_time_is_refused(project, text):
    assert "not a length of time" in project.error("sweep", "--timeout", text)


@pytest.mark.parametrize(
    ("one", "two", "behind"),
    [(0.6, 0.5, True), (0.6, 0.4, False), (0.5, 0.5, False), (math.nan, 0.5, True)],
)
def test_a_trial_is_behind_only_when_no_changed_learner_is_ahead(one, two, behind):
    names = ["meta/correct/one/0", "meta/correct/two/0"]
    assert is_behind(dict(zip(names, (one, two), strict=True)), dict.fromkeys(names, 0.5)) is behind


def test_a_flat_sweep_is_pointed_out_once():
    same, other = (optuna.create_trial(value=value) for value in (0.6, 0.5))
    assert [bool(flatness([same] * count)) for count in (5, 6, 7)] == [False, True, False]
    assert not flatness([same] * 5 + [other])
