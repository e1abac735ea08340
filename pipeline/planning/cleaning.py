"""Shrinking a project's cache and its kept models."""

from collections.abc import Sequence
from contextlib import nullcontext

from pipeline.engine.hashing import digest, recall
from pipeline.engine.pruning import Pruned, prune, size_of
from pipeline.planning.plan import Workspace
from pipeline.planning.running import preview


def clean(workspace: Workspace, overrides: Sequence[str] = (), limit: int = 0, *, dry_run: bool = False) -> Pruned:
    """Delete cache entries that the config's next run cannot use, oldest first, until `limit` bytes remain."""
    latest, keep = recall(workspace.latest), set()
    for name, forecast in preview(workspace, overrides).items():
        if forecast.artifact:
            keep.add(forecast.artifact.key)
        elif not forecast.certain:
            keep.add(digest(latest[name]))
    return prune(workspace.store, keep, limit, dry_run=dry_run)


def clean_models(workspace: Workspace, keep: int, *, dry_run: bool = False) -> dict[int, int]:
    """Delete all but the latest `keep` models and the one served, and return the size of each by its number."""
    with nullcontext() if dry_run else workspace.store.locked("outputs", "deleting old models"):
        surplus = workspace.versions.surplus(keep)
        sizes = {version.number: size_of(version.folder) for version in surplus}
        if not dry_run:
            workspace.versions.delete(surplus)
    return sizes
