"""Shrinking a project's cache."""

from collections.abc import Sequence

from pipeline.engine.hashing import digest, recall
from pipeline.engine.pruning import Pruned, prune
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
