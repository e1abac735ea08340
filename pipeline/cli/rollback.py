"""`chalkboost rollback`."""

from pathlib import Path

from pipeline.planning.models import roll_back


def main(config: Path = Path("stages.yaml"), /, *, to: int | None = None) -> None:
    """Serve an earlier model again. Runs leave it in place until they make a new one.

    Args:
        config: The YAML file whose outputs/model/ to replace.
        to: A number that `chalkboost versions` lists. The default is the one before the one served.
    """
    version, notes = roll_back(config, to)
    print(*notes, f"outputs/model is now version {version.number} ({version.about.get('origin')}).", sep="\n")
