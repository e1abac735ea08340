"""`chalkboost evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from pipeline.cli._options import refuse_overwriting
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.serving.monitoring import Checkup

_EXIT_CODES = {"update": 3, "run": 4}
_WEEKS_PRINTED = 12
_SCORES = {"log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}


def main(
    config: Path,
    rows: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=("--output", "-o"))] = None,
    version: int | None = None,
) -> int:
    """Score the saved model on labelled rows. On drift, exit with 3 if `update` is the remedy, or 4 if `run` is.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        rows: A table of answers with results. Those that the model holds are left out, so the whole log will do.
        output: Also write every figure to this JSON file.
        version: An earlier model of the project, as `chalkboost versions` lists them.
    """
    from pipeline.api import load
    from pipeline.files import write_json
    from pipeline.serving.monitoring import check_up

    if output:
        refuse_overwriting(output, config, rows)
        if output.suffix.lower() not in (".json", ""):
            raise UserError(f"{output}: the figures are written as JSON, so end the name in .json.")
    model = load(config, version=version).trained
    found = check_up(model, rows)
    print(*found.notes, f"Scored {found.answers:,} answers under the {model.protocol} protocol.", sep="\n")
    if found.held:
        print(f"Left out {found.held:,} that the model was trained or updated on.")
    if found.answers:
        _show(found)
    if found.answers and not model.evaluation:
        print("\nThis model is of format 1, which holds no holdout figures. The next `run` adds them.")
    print(f"\n{found.advice}")
    if output:
        write_json(output, found.as_json())
    return _EXIT_CODES.get(found.verdict, 0)


def _show(found: "Checkup") -> None:
    from pipeline.engine.progress import plain_console
    from pipeline.planning.display import show_table

    def scores(row: dict[str, Any]) -> dict[str, Any]:
        return {"answers": row["answers"]} | {title: _ranged(row, name) for name, title in _SCORES.items()}

    def rates(row: dict[str, Any]) -> dict[str, Any]:
        return {"predicted": _ranged(row, "predicted"), "observed": _ranged(row, "observed")}

    tables = {
        "Scores, with 95% intervals": [{"": row["scored"], **scores(row)} for row in found.scores.to_dicts()],
        "Slices": [{"": row["slice"], **scores(row), **rates(row)} for row in _latest(found.slices.to_dicts())],
        "Calibration": [{"answers": row["answers"], **rates(row)} for row in found.calibration.to_dicts()],
        "Signs of drift": [
            {"": row["signal"], "change": _ranged(row, "change"), "alarm": "yes" if row["alarm"] else "no"}
            for row in found.signals.to_dicts()
        ],
    }
    for title, rows in tables.items():
        if rows:
            print(f"\n{title}")
            show_table(plain_console(), rows)


def _latest(slices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    weeks = [row for row in slices if row["slice"].startswith("week")]
    return [row for row in slices if row not in weeks] + weeks[-_WEEKS_PRINTED:]


def _ranged(row: dict[str, Any], name: str) -> str:
    value, low, high = row[name], row.get(f"{name}_low"), row.get(f"{name}_high")
    return "" if value is None else f"{value:.3f}" + ("" if low is None else f" ({low:.3f} to {high:.3f})")
