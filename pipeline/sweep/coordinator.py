"""A whole sweep: the starting config, the search, and what is left for the morning."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import Any

from optuna.trial import FrozenTrial
from rich.console import Console

from pipeline.config.document import read_text
from pipeline.engine.executors import Workers, open_workers
from pipeline.engine.graph import Graph
from pipeline.engine.hashing import digest
from pipeline.engine.job import Outcome
from pipeline.engine.keys import Parts
from pipeline.engine.progress import ConsoleProgress, budget_line, plain_console
from pipeline.engine.pruning import prune, size_of
from pipeline.engine.runner import Runner
from pipeline.engine.store import Lease
from pipeline.errors import UserError
from pipeline.files import read_json, write_json
from pipeline.planning.loading import Loaded
from pipeline.planning.plan import Plan, Workspace, extended
from pipeline.sweep import display
from pipeline.sweep.best import best_path, write_best
from pipeline.sweep.features import added_keys, found_stage
from pipeline.sweep.search import Limits, Search
from pipeline.sweep.space import Space, read_space
from pipeline.sweep.study import VERSION, Trials, open_storage, resume_or_start
from pipeline.sweep.subject import Subject, foundations, trial_graph
from pipeline.sweep.trial import Result, score

DEFAULT_TRIALS = 30
_HOLDOUT_TASK = "metrics"
_GRACE_SECONDS = 3


@dataclass(frozen=True)
class Options:
    """As for the `sweep` command, with times in seconds."""

    trials: int | None = None
    timeout: float | None = None
    trial_timeout: float | None = None
    workers: int = 1
    scheduler: str | None = None
    seed: int = 0


def study_path(workspace: Workspace) -> Path:
    return workspace.outputs / "sweep" / "study.db"


def sweep_project(
    path: str | Path, options: Options, overrides: Sequence[str] = (), *, quiet: bool = False
) -> dict[str, Any]:
    """Start or resume the sweep of a config file. Returns what is written to outputs/sweep/summary.json."""
    deadline = time.monotonic() + (options.timeout or math.inf)
    workspace, console = Workspace(path), plain_console(quiet=quiet)
    subject = Subject(workspace.path.resolve(), read_text(workspace.path), tuple(overrides))
    plan, loaded = subject.plan(workspace, {})
    space = read_space(subject, loaded, trial_graph(plan))
    rests_on = foundations(workspace, plan)
    workspace.memo.save()
    try:
        with ExitStack() as stack:
            stack.enter_context(workspace.store.locked("sweep", "sweeping this project", options.timeout or -1))
            storage = stack.enter_context(open_storage(study_path(workspace)))
            study, note = resume_or_start(storage, digest([rests_on, space.describe()]), _basis(plan, space, rests_on))
            for line in filter(None, [*plan.notes, note]):
                console.print(line)
            lease = stack.enter_context(workspace.store.lease())
            workers = stack.enter_context(closing(open_workers(plan.threads, options.workers, options.scheduler)))
            console.print(budget_line(workers.slots, workers.threads))
            trials = Trials(study, space, options.seed)
            sweep = _Sweep(
                subject, workspace, lease, workers, trials, console, deadline, stack.enter_context(ExitStack())
            )
            sweep.search(plan, loaded, digest(rests_on), options)
            return sweep.conclude()
    except TimeoutError:
        raise UserError("Time is up, and no trial finished. Finished stages are kept for the next sweep.") from None


def _basis(plan: Plan, space: Space, rests_on: dict[str, Parts]) -> Parts:
    """A study's foundations in brief, from which a later sweep can say what has changed."""
    config = {key: value for key, value in plan.config.items() if key != "stages"} | plan.config["stages"]
    return {
        "params": config | {"sweep": space.describe()},
        "files": {alias: content for parts in rests_on.values() for alias, content in parts["files"].items()},
        "code": {name: version for parts in rests_on.values() for name, version in parts["code"].items()},
        "inputs": {},
    }


@dataclass
class _Sweep:
    """`lease` protects the starting config's artifacts, and the lease in `best_lease` those of the best trial."""

    subject: Subject
    workspace: Workspace
    lease: Lease
    workers: Workers
    trials: Trials
    console: Console
    deadline: float
    best_lease: ExitStack
    scratch_bytes: int = 0

    def search(self, plan: Plan, loaded: Loaded, rests_on: str, options: Options) -> None:
        graph = trial_graph(plan)
        start = self._build(graph, self.deadline, self.console).values()
        self.scratch_bytes = sum(size_of(outcome.artifact.folder) for outcome in start)
        if self.trials.all:
            self.console.print(f"Resuming {self.trials.study.study_name}: {display.tally(self.trials.all)}.")
            self._keep_best(self.trials.study.user_attrs.get("best_keys", []))
        else:
            result = score(graph, start, {})
            self._ended(self.trials.add_start(result), result)
        limits = Limits(
            trials=options.trials or (math.inf if options.timeout else DEFAULT_TRIALS),
            deadline=self.deadline - min(0.1 * (options.timeout or 0), 600),  # the rest is for the holdout
            trial_seconds=options.trial_timeout or max(60, 10 * sum(outcome.artifact.seconds for outcome in start)),
        )
        if not loaded.layout.sweep and loaded.project.of_kind("stack") and self.trials.finished < limits.trials:
            with suppress(TimeoutError):  # the search then ends at once, and says so
                self._screen(plan, loaded)
        if reason := Search(self.subject, rests_on, self.trials, self.workers, limits, self._ended).run():
            self.console.print(reason)

    def _screen(self, plan: Plan, loaded: Loaded) -> None:
        """Add the keys that explain the starting model's errors to the space. The study keeps them for resuming."""
        from pipeline.stages._screening import SCREENED, SCREENING, plan_screening

        study = self.trials.study
        if "screened" not in study.user_attrs:
            graph = extended(plan.graph, plan_screening(loaded.project), self.workspace).up_to([SCREENING])
            outcome = self._build(graph, self.deadline, plain_console(quiet=True))[SCREENING]
            study.set_user_attr("screened", read_json(outcome.artifact.folder / SCREENED))
        self.console.print(display.screening_line(screened := study.user_attrs["screened"]))
        if screened["found"]:
            stage = found_stage(loaded.project, loaded.config["stages"], screened["found"])
            self.trials.space = self.trials.space.including(stage)

    def conclude(self) -> dict[str, Any]:
        """Score the holdout, now that the choice is made, and write the summary and the plots."""
        from pipeline.sweep import plots, verdict

        trials, space, folder = self.trials.all, self.trials.space, study_path(self.workspace).parent
        best = self.trials.study.best_trial
        after, before = self._holdout(best), self._holdout(trials[0])
        summary: dict[str, Any] = {
            "version": VERSION,
            "study": self.trials.study.study_name,
            "trials": display.counts(trials),
            "best": _describe(best, after),
            "start": _describe(trials[0], before),
            "added": added_keys(best.user_attrs["point"]),
            "importance": plots.importances(trials, space),
        }
        if best.number and before and after:
            summary |= verdict.judge(before, after)
            for note in write_best(self.subject, best.user_attrs["point"], verdict.sentences(summary)):
                self.console.print(note)
        prune(replace(self.workspace.store, scratch=True), ())
        write_json(folder / "summary.json", summary)
        plots.plot_history(folder / "history.png", trials)
        plots.plot_importance(folder / "importance.png", summary["importance"], space)
        starts = {path: axis.start for path, axis in space.axes.items() if path.partition(".")[0] not in space.fixed}
        display.show_summary(self.console, summary, starts)
        for sentence in verdict.sentences(summary):
            self.console.print(f"\n{sentence}", style="bold")
        self.console.print(f"\nTrials: {display.tally(trials)}. The study and its plots are in {folder}.")
        self.console.print(f"To use the best settings: chalkboost run {quote(str(best_path(self.workspace.path)))}")
        return summary

    def _build(self, graph: Graph, deadline: float, console: Console) -> dict[str, Outcome]:
        with closing(ConsoleProgress(console, graph.tasks.values())) as progress:
            return Runner(graph, self.lease, self.workspace.memo, lambda: self.workers, progress, (), deadline).run()

    def _ended(self, trial: FrozenTrial, result: Result | None) -> None:
        is_best = trial.number == self.trials.study.best_trial.number
        self.console.print(display.trial_line(trial, is_best))
        if result and result.loss is not None and (note := display.flatness(self.trials.all)):
            self.console.print(note)
        if is_best and result:
            self.trials.study.set_user_attr("best_keys", result.keys)
            self._keep_best(result.keys)
        prune(replace(self.workspace.store, scratch=True), (), 2 * self.scratch_bytes)

    def _keep_best(self, keys: list[str]) -> None:
        self.best_lease.close()
        self.best_lease.enter_context(self.workspace.store.lease()).pin(*keys)
        for note in write_best(self.subject, self.trials.study.best_trial.user_attrs["point"]):
            self.console.print(note)

    def _holdout(self, trial: FrozenTrial) -> Path | None:
        """The folder with a trial's scores on the holdout."""
        graph = self.subject.plan(self.workspace, trial.user_attrs["point"])[0].graph.up_to([_HOLDOUT_TASK])
        try:
            outcomes = self._build(graph, self.deadline + _GRACE_SECONDS, plain_console(quiet=True))
        except TimeoutError:
            self.console.print("No time was left to score the holdout. `chalkboost run` does so.")
            return None
        return outcomes[_HOLDOUT_TASK].artifact.folder


def _describe(trial: FrozenTrial, scored: Path | None) -> dict[str, Any]:
    holdout = read_json(scored / "metrics.json")["chosen"] if scored else {}
    return {"trial": trial.number, "settings": trial.user_attrs["point"], "tune_loss": trial.value, "holdout": holdout}
