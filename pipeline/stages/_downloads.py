"""Finding a stage's own input file, which the Eedi download may supply."""

from pathlib import Path
from typing import Any

from pipeline.config.project import Project, Stage
from pipeline.data.sources import locate
from pipeline.tables.archives import Source


def official(project: Project, name: str) -> Source | None:
    """The file called `name` in the download that the `data:` block reads, if that is the half with Tasks 3 and 4."""
    data = project.stages.get("data")
    download = locate(data.params, project.root).download if data else None
    if download is None or download.half != "3_4":
        return None
    return download.find(name)


def given_or_official(stage: Stage[Any], project: Project, key: str, name: str = "") -> Source | None:
    """The file that the stage's setting `key` names, or else the download's `name`."""
    given: str | None = getattr(stage.params, key)
    if given is None:
        return official(project, name) if name else None
    path = project.root / Path(given).expanduser()
    if not path.is_file():
        raise stage.error(f"{path} is not a file.", key)
    return path
