"""`chalkboost sweep`."""

import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from pipeline.cli._options import Flag, Overrides, Scheduler, WorkerCount
from pipeline.engine.progress import plain_console
from pipeline.errors import UserError
from pipeline.planning.plan import Workspace

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(sec(?:ond)?s?|min(?:ute)?s?|hours?|days?|[smhd]|$) ?"


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    trials: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    timeout: str | None = None,
    trial_timeout: str | None = None,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
    seed: int = 0,
    overrides: Overrides = (),
    status: Flag = False,
) -> None:
    """Search for features and better settings, and write best.yaml. The same command resumes a sweep that was stopped.

    Args:
        config: The YAML file. Its `sweep:` block gives the ranges. Without one, keys are screened and all is tuned.
        trials: Complete and pruned trials in all, earlier ones included. The default is 30, or no limit with --timeout.
        timeout: The time that this command may take, such as 90s, 20m or 8h.
        trial_timeout: The time after which a trial counts as hung. The default is ten cold runs, and at least 60s.
        seed: Decides which points are drawn.
        status: Show the trials so far, also of a sweep that is running, and change nothing.
    """
    from pipeline.sweep.coordinator import Options, sweep_project

    if status:
        _show_status(Workspace(config))
    else:
        sweep_project(
            config, Options(trials, _seconds(timeout), _seconds(trial_timeout), workers, scheduler, seed), overrides
        )


def _seconds(text: str | None) -> float | None:
    if text is None:
        return None
    total = sum(float(number) * _SECONDS[unit[:1]] for number, unit in re.findall(_AMOUNT, text.lower()))
    if not total or re.sub(_AMOUNT, "", text.lower()):
        raise UserError(f"'{text}' is not a length of time. Write it like 90s, 20m, 8h or 1h30m.")
    return total


def _show_status(workspace: Workspace) -> None:
    from pipeline.sweep.coordinator import study_path
    from pipeline.sweep.display import show_studies
    from pipeline.sweep.study import open_storage, studies

    if not study_path(workspace).exists():
        print("No sweep has been started here.")
        return
    with open_storage(study_path(workspace)) as storage:
        show_studies(plain_console(), studies(storage))
