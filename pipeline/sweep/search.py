"""The loop that keeps the workers busy with trials until enough have finished or time is up."""

import math
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

import optuna
from optuna.trial import FrozenTrial

from pipeline.engine.child import WorkerError
from pipeline.engine.executors import Workers
from pipeline.errors import UserError
from pipeline.sweep.study import INTERRUPTED, Trials
from pipeline.sweep.subject import Subject
from pipeline.sweep.trial import Request, Result, run_trial

MAX_FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class Limits:
    """`deadline` is on the monotonic clock. Any of the three may be infinite."""

    trials: float
    deadline: float
    trial_seconds: float


@dataclass
class Search:
    """`ended` is told of every trial that ends, with its result if it has one."""

    subject: Subject
    foundations: str
    trials: Trials
    workers: Workers
    limits: Limits
    ended: Callable[[FrozenTrial, Result | None], None]
    _running: dict[Future[Result | None], tuple[optuna.Trial, float]] = field(default_factory=dict)
    _failures: int = 0
    _waiting: bool = False

    def run(self) -> str | None:
        """Returns why the search stopped short of the trials asked for, if it did."""
        try:
            while time.monotonic() < self.limits.deadline:
                exhausted = not self._fill()
                if not self._running:
                    return "Every point in the space has been tried." if exhausted else None
                self._collect()
            return None if self.trials.finished >= self.limits.trials else "Time is up."
        except KeyboardInterrupt:
            if not self._waiting:
                self._running.clear()  # a study write may be open, so the next sweep records these trials instead
            raise
        finally:
            for future, (trial, _) in self._running.items():
                self.workers.stop(future)
                self.trials.fail(trial, INTERRUPTED)

    def _fill(self) -> bool:
        while len(self._running) < min(self.workers.slots, self.limits.trials - self.trials.finished):
            if not (asked := self.trials.ask()):
                return False
            trial, point = asked
            rival = self.trials.study.best_trial.user_attrs["fold_losses"]
            request = Request(self.subject, point, rival, self.foundations, self.workers.threads)
            self._running[self.workers.call(run_trial, request)] = trial, time.monotonic() + self.limits.trial_seconds
        return True

    def _collect(self) -> None:
        until = min(self.limits.deadline, *(due for _, due in self._running.values()))
        self._waiting = True
        wait(self._running, None if math.isinf(until) else until - time.monotonic(), FIRST_COMPLETED)
        self._waiting = False
        for future, (trial, due) in list(self._running.items()):
            if future.done():
                del self._running[future]
                self._finish(trial, future)
            elif time.monotonic() >= due:
                del self._running[future]
                self.workers.stop(future)
                self._fail(trial, f"Still running after {self.limits.trial_seconds:.0f} s (--trial-timeout).")

    def _finish(self, trial: optuna.Trial, future: Future[Result | None]) -> None:
        try:
            result = future.result()
        except (UserError, WorkerError, OSError) as error:
            self._fail(trial, str(error))
            return
        if result is None:
            self.trials.fail(trial, INTERRUPTED)
            raise UserError(
                "The data, a feature file or a library changed during the sweep, or differs on a worker, so new trials "
                "would not be comparable. Undo the change to resume this study, or sweep again to start a new one."
            )
        self._failures = 0
        self.ended(self.trials.tell(trial, result), result)

    def _fail(self, trial: optuna.Trial, reason: str) -> None:
        self.ended(self.trials.fail(trial, reason), None)
        self._failures += 1
        if self._failures >= MAX_FAILURES_IN_A_ROW:
            raise UserError(f"{self._failures} trials in a row failed, so the sweep has stopped. The last: {reason}")
