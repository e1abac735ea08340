"""From a YAML file to a validated project, its tasks, and their results."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.engine.resources import borrowed_threads
from pipeline.planning.plan import Workspace, make_plan
from pipeline.planning.running import Run, run_project

if TYPE_CHECKING:
    from pipeline.config.project import Project

__all__ = ["Run", "load_project", "run_project"]


@borrowed_threads()
def load_project(path: str | Path, overrides: Sequence[str] = ()) -> "Project":
    """Check a whole config file, each stage's plan included, and run nothing."""
    return make_plan(Workspace(path), overrides)[1].project
