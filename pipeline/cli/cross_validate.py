"""`chalkboost cross-validate`."""

import json
from pathlib import Path

from pipeline.cli._options import Overrides
from pipeline.engine.progress import plain_console
from pipeline.engine.resources import thread_budget
from pipeline.errors import UserError
from pipeline.planning import load_project
from pipeline.planning.checking import building
from pipeline.planning.display import show_table
from pipeline.planning.plan import Workspace


def main(config: Path = Path("stages.yaml"), /, *, folds: str = "5", overrides: Overrides = ()) -> None:
    """Score every answer with a model that was trained without its fold. The saved model is left as it is.

    Args:
        config: The YAML file.
        folds: How many folds, or the header of the log's own column of folds.
    """
    workspace, console, given = Workspace(config), plain_console(), int(folds) if folds.isdecimal() else folds
    stages = load_project(config, overrides).stages
    if not {"data", "split"} <= stages.keys():
        raise UserError(f"{workspace.path} trains no model, so there is none to cross-validate.")
    # Only now, since reading the config sets the threads that these libraries start with.
    from pipeline.data.log import load_log
    from pipeline.data.rows import RowReader
    from pipeline.pages.sheets import write_table
    from pipeline.validation import cross_validate_log, with_key

    if isinstance(given, str):
        declared = with_key(stages["data"].params, given)
        overrides += tuple(f"data.{name}={json.dumps(headers)}" for name, headers in declared.items())
    with building(workspace, overrides, ["data"]) as (loaded, built):
        log, reader = load_log(built["data"]), RowReader.load(built["data"])
    found = cross_validate_log(
        loaded.project,
        log,
        reader,
        given,
        thread_budget(loaded.layout.threads),
        lambda done, total: console.print(f"Fold {done + 1} of {total}"),
    )
    folder = workspace.outputs / "cross_validation"
    write_table(found.scores, folder / "scores.csv")
    write_table(found.predictions, folder / "predictions.csv")
    show_table(console, found.scores.to_dicts())
    legend = "`value` is over all answers, with a 95% interval over students. `mean` and `std` are over the folds."
    console.print("\n".join([legend, *found.notes, f"Wrote scores.csv and predictions.csv in {folder}."]))
