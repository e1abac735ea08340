"""`chalkboost run`."""

from pathlib import Path

from pipeline.cli._options import Flag, Overrides, Scheduler, WorkerCount
from pipeline.engine.progress import plain_console
from pipeline.planning.display import show_forecast
from pipeline.planning.plan import Workspace
from pipeline.planning.running import preview, run_project


def main(
    config: Path = Path("stages.yaml"),
    /,
    *stages: str,
    dry_run: Flag = False,
    force: Flag = False,
    overrides: Overrides = (),
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
) -> None:
    """Run the stages in a config file, reusing whatever is cached.

    Args:
        config: The YAML file. Results go to outputs/ beside it.
        stages: Run only these stages and what they need.
        dry_run: Say which stages would run and why, and write nothing.
        force: Rebuild the named stages, or all if none is named, even when they are cached.
    """
    if dry_run:
        show_forecast(plain_console(), preview(Workspace(config), overrides, stages, force))
    else:
        run_project(config, overrides, stages=stages, force=force, workers=workers, scheduler=scheduler)
