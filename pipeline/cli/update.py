"""`chalkboost update`."""

from pathlib import Path

from pipeline.cli._options import Overrides
from pipeline.errors import UserError


def main(config: Path = Path("stages.yaml"), /, *, overrides: Overrides = ()) -> None:
    """Take in what the config's data now holds. Feature state is refitted, and the learners are kept.

    Args:
        config: The YAML file whose data to read, and whose outputs/model/ to replace with a new version.
    """
    from pipeline.api import load
    from pipeline.planning.logs import project_log
    from pipeline.planning.models import install_model
    from pipeline.planning.plan import Workspace
    from pipeline.serving.updating import changes, with_log
    from pipeline.training.saving import save_model

    Workspace(config).require()
    log, report = project_log(config, overrides), list[str]()

    def write(folder: Path) -> None:
        old = load(config).trained
        if old.protocol != log.protocol:
            raise UserError(f"The model was trained under {old.protocol}, not {log.protocol}. Use `chalkboost run`.")
        new = with_log(old, log.answers, log.reader)
        save_model(new, folder)
        report.append(changes(old, new))

    before = Workspace(config).versions.served()
    version, notes = install_model(config, write, overrides=overrides)
    state = f"stays version {version.number}" if version == before else f"is now version {version.number}"
    print(*log.notes, *report, *notes, f"The model {state}.", sep="\n")
