"""`chalkboost try-feature`."""

from pathlib import Path
from shlex import quote
from typing import Any

from pipeline.cli._options import Overrides
from pipeline.engine.progress import plain_console
from pipeline.planning.display import show_table
from pipeline.planning.plan import Workspace

_SHOWN = 5
_VERDICTS = {
    "helps": "'{name}' helps. To train and serve a model with it: chalkboost run {config}",
    "unclear": "Unclear: what '{name}' adds could be chance.",
    "hurts": "'{name}' hurts: trees that are given it predict worse.",
}


def main(config: Path, name: str, /, *, overrides: Overrides = ()) -> None:
    """Say whether a feature adds anything to the current model, without retraining it or using the holdout.

    Args:
        config: The YAML file.
        name: A file in features/ beside it, or any feature stage.
    """
    from pipeline.planning.trying import try_feature

    workspace, console, name = Workspace(config), plain_console(), Path(name).name.removesuffix(".py")
    result = try_feature(workspace, name, overrides, console)
    console.print(f"\nCross-validated on {result['answers']:,} answers from {result['students']:,} students")
    arms = {"without": "current model", "with": f"with {name}"}
    rows = [{"": label, "log loss": result["log_loss"][arm], "AUC": result["auc"][arm]} for arm, label in arms.items()]
    show_table(console, rows)
    for column, other in list(result["like"].items())[:_SHOWN]:
        likeness = "adds nothing to" if other["same"] else "is much like"
        console.print(f"'{column}' {likeness} the model's '{other['column']}'.")
    if result["verdict"] == "helps":
        _show_sources(result)
    console.print(f"\nLog loss saved: {result['gain']['value']:+z.5f} (95% interval {_span(result['gain'])})")
    console.print(_VERDICTS[result["verdict"]].format(name=name, config=quote(str(config))), style="bold")


def _show_sources(result: dict[str, Any]) -> None:
    console, shares = plain_console(), sorted(result["columns"].items(), key=lambda each: -each[1])
    if len(shares) > 1:
        console.print("Most used: " + ", ".join(f"{name} {share:.0%}" for name, share in shares[:_SHOWN]))
    rows = [
        {"helps most": f"{each['by']}: {each['part']}", "answers": each["answers"], "gain": f"{each['gain']:+.5f}"}
        | {"95% interval": _span(each)}
        for each in result["where"]
        if each["low"] > 0
    ]
    if rows:
        console.print()
        show_table(console, rows[:_SHOWN])


def _span(gain: dict[str, float]) -> str:
    return f"{gain['low']:+z.5f} to {gain['high']:+z.5f}"
