"""Changing the model that a project serves, without a run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.engine.versions import Version
from pipeline.planning.plan import Workspace, cached_plan


def install_model(
    path: str | Path, write: Callable[[Path], None], origin: str = "update", overrides: Sequence[str] = ()
) -> tuple[Version, list[str]]:
    """Serve the model that `write` puts in an empty folder as a new version, and return it with notes for the user.

    No run can publish while `write` works, so it may load the served model and build on that.
    """
    workspace = Workspace(path)
    keep = cached_plan(workspace, overrides).keep_models
    with workspace.store.locked("outputs", "changing the model"):
        installed = workspace.versions.install(write, origin)
        workspace.versions.delete(workspace.versions.surplus(keep))
    return installed


def roll_back(path: str | Path, version: int | None = None) -> tuple[Version, list[str]]:
    """Serve a kept model. The config is not read, so this works when the config or its data is what went wrong."""
    workspace = Workspace(path)
    workspace.require()
    with workspace.store.locked("outputs", "changing the model"):
        return workspace.versions.roll_back(version)
