"""`chalkboost versions`."""

from pathlib import Path

from rich.filesize import decimal

from pipeline.engine.progress import plain_console
from pipeline.engine.pruning import size_of
from pipeline.planning.display import show_table
from pipeline.planning.plan import Workspace


def main(config: Path = Path("stages.yaml"), /) -> None:
    """List the models that a project has kept.

    Args:
        config: The YAML file whose outputs/models/ to list.
    """
    workspace, console = Workspace(config), plain_console()
    workspace.require()
    served = workspace.versions.served()
    rows = [
        {
            "version": version.number,
            "made": version.about.get("made", "")[:16].replace("T", " "),
            "by": version.about.get("origin"),
            "size": decimal(size_of(version.folder)),
            "": "served" if version == served else "",
        }
        for version in workspace.versions.all()
    ]
    if rows:
        show_table(console, rows)
    else:
        console.print("No versions are kept yet. Each run that makes a new model keeps one.")
