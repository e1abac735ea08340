"""The Optuna study: finding the right one to resume, drawing new points, and recording how trials end."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import ExperimentalWarning
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler, TPESampler
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError

from pipeline.engine.hashing import digest
from pipeline.engine.keys import Parts, changes
from pipeline.errors import UserError
from pipeline.files import replacing
from pipeline.sweep.space import Space
from pipeline.sweep.subject import Point
from pipeline.sweep.trial import Result

VERSION = 1
INTERRUPTED = "interrupted"
FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)

_RANDOM_TRIALS = 8
_DRAWS = 300


@contextmanager
def open_storage(path: Path) -> Iterator[RDBStorage]:
    """The SQLite file. It is made aside, since a kill while its tables are being created would leave it unusable."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        if not path.exists():
            with replacing(path) as aside, _connected(aside):
                pass
        with _connected(path) as storage, warnings.catch_warnings():
            warnings.simplefilter("ignore", ExperimentalWarning)
            yield storage
    except (DBAPIError, optuna.exceptions.StorageInternalError) as error:
        cause = getattr(error.__cause__, "orig", None) or getattr(error, "orig", error)
        raise UserError(f"The study in {path} cannot be used: {cause}. Finished trials stay in it.") from None
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _connected(path: Path) -> Iterator[RDBStorage]:
    url = URL.create("sqlite", database=str(path)).render_as_string()
    storage = RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
    try:
        yield storage
    finally:
        storage.remove_session()
        storage.engine.dispose()


def studies(storage: RDBStorage) -> list[optuna.Study]:
    """Every study in the file, oldest first."""
    return [optuna.load_study(study_name=study.study_name, storage=storage) for study in storage.get_all_studies()]


def resume_or_start(storage: RDBStorage, identity: str, basis: Parts) -> tuple[optuna.Study, str | None]:
    """The study for `identity`, and a note if it is new beside an earlier one. `basis` words the difference."""
    name = f"sweep-{digest([VERSION, identity])[:12]}"
    others = [study for study in studies(storage) if "basis" in study.user_attrs]
    study = optuna.create_study(storage=storage, study_name=name, direction="minimize", load_if_exists=True)
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        trial_id = storage.get_trial_id_from_study_id_trial_number(storage.get_study_id_from_name(name), trial.number)
        storage.set_trial_user_attr(trial_id, "reason", INTERRUPTED)
        study.tell(trial.number, state=TrialState.FAIL)
    if "basis" in study.user_attrs:
        return study, None
    study.set_user_attr("version", VERSION)
    study.set_user_attr("basis", basis)
    if not others:
        return study, None
    reasons = "; ".join(changes(others[-1].user_attrs["basis"], basis)[:6]) or "its stages changed"
    return study, f"Starting a new study, since trials of {others[-1].study_name} are not comparable: {reasons}."


class Trials:
    """Ask and tell, for the one process that writes to the study."""

    def __init__(self, study: optuna.Study, space: Space, seed: int) -> None:
        self.study, self.space, self._seed = study, space, seed

    @property
    def all(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)

    @property
    def finished(self) -> int:
        return sum(trial.state in FINISHED for trial in self.all)

    def add_start(self, result: Result) -> FrozenTrial:
        """Record the starting config, with those of its values that lie inside the space."""
        axes = self.space.axes
        params = {path: sample for path, axis in axes.items() for sample in axis.start_sample}
        self.study.add_trial(
            optuna.create_trial(
                params=params,
                distributions={path: axes[path].distribution for path in params},
                value=result.loss,
                intermediate_values=dict(enumerate(result.steps)),
                user_attrs={"point": {}, "fold_losses": result.fold_losses},
            )
        )
        return self.all[-1]

    def ask(self) -> tuple[optuna.Trial, Point] | None:
        """A trial at a point that no other has had. None once the space has no more."""
        for group, params in self._draws(self.all):
            self.study.sampler = PartialFixedSampler(params, RandomSampler())
            trial = self.study.ask({path: self.space.axes[path].distribution for path in params})
            drawn = {path: self.space.axes[path].value(sampled) for path, sampled in params.items()}
            point = {**self.study.best_trial.user_attrs["point"], **self.space.fixed.get(group, {}), **drawn}
            trial.set_user_attr("group", group)
            trial.set_user_attr("point", point)
            return trial, point
        return None

    def _draws(self, trials: list[FrozenTrial]) -> Iterator[tuple[str, dict[str, Any]]]:
        tried = [trial.params for trial in trials if not _was_interrupted(trial)]
        groups = list(self.space.groups.items())
        for group, first in self.space.first.items():
            yield from ((group, params) for params in first if params not in tried)
        turn = (len(trials) - 1) % len(groups)
        for group, paths in groups[turn:] + groups[:turn]:
            if (params := self._draw(paths, trials)) is not None:
                yield group, params

    def tell(self, trial: optuna.Trial, result: Result) -> FrozenTrial:
        for step, value in enumerate(result.steps):
            trial.report(value, step)
        if result.loss is None:
            return self.study.tell(trial, state=TrialState.PRUNED)
        trial.set_user_attr("fold_losses", result.fold_losses)
        return self.study.tell(trial, result.loss)

    def fail(self, trial: optuna.Trial, reason: str) -> FrozenTrial:
        trial.set_user_attr("reason", reason)
        return self.study.tell(trial, state=TrialState.FAIL)

    def _draw(self, paths: list[str], trials: list[FrozenTrial]) -> dict[str, Any] | None:
        """Draw in a copy of the study, so that a repeated point can be thrown away unrecorded."""
        distributions = {path: self.space.axes[path].distribution for path in paths}
        copy = optuna.create_study(direction="minimize")
        copy.add_trials([trial for trial in trials if trial.params.keys() >= set(paths)])
        # A seed that follows the number of trials keeps a resumed sweep from replaying its first draws.
        seed = int(digest([self._seed, len(trials)])[:8], 16)
        informed = TPESampler(seed=seed, n_startup_trials=max(3, _RANDOM_TRIALS // len(self.space.groups)))
        samplers: list[BaseSampler] = [informed] * 3 + [RandomSampler(seed)] * _DRAWS
        seen = [({path: trial.params[path] for path in paths}, _was_interrupted(trial)) for trial in copy.trials]
        retry = None
        for sampler in samplers:
            copy.sampler = sampler
            params = copy.ask(distributions).params
            earlier = [interrupted for point, interrupted in seen if point == params]
            if not earlier:
                return params
            if all(earlier):
                retry = params
        return retry


def _was_interrupted(trial: FrozenTrial) -> bool:
    return trial.user_attrs.get("reason") == INTERRUPTED
