"""`chalkboost new-feature`."""

from keyword import iskeyword
from pathlib import Path
from shlex import quote

from pipeline.config.layout import Layout
from pipeline.errors import UserError
from pipeline.planning.kinds import Kinds
from pipeline.planning.plan import Workspace, make_plan

# Stages that a project gains later, with a stack or a test file, and the file's other top-level settings.
_RESERVED = ("rows", "columns", "baselines", "metrics", "model", "predictions", "report", *Layout.model_fields)
_TEMPLATE = '''"""How this question's answers compare with all answers. Edit it into your own feature."""

import polars as pl

from pipeline.features import Settings


class Params(Settings):
    """Set these in stages.yaml as `NAME: {smoothing: 20}`, or sweep them."""

    smoothing: float = 10.0


def fit(source: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Whatever looks across students goes here. `source` never holds the rows being described, and may be empty."""
    lead = pl.col("correct") - pl.col("correct").mean()
    return {"questions": source.with_columns(lead=lead).group_by("question").agg(pl.sum("lead"), answers=pl.len())}


def transform(rows: pl.DataFrame, state: dict[str, pl.DataFrame], params: Params) -> pl.DataFrame:
    """Return `row` and your new columns. `rows` holds whole students, oldest answer first."""
    joined = rows.join(state["questions"], on="question", how="left")
    return joined.select("row", NAME=pl.col("lead") / (pl.col("answers") + params.smoothing))
'''


def main(config: Path, name: str, /) -> None:
    """Write a working feature file, which joins the next run.

    Args:
        config: The YAML file. The new file goes in features/ beside it.
        name: The name of the file, its stage and its column.
    """
    workspace, name = Workspace(config), name.removesuffix(".py")
    if not name.isidentifier() or name.startswith("_") or iskeyword(name):
        raise UserError(f"'{name}' cannot name a feature. Start with a letter, then use letters, digits and _.")
    path = workspace.root / "features" / f"{name}.py"
    if path.exists():
        raise UserError(f"{path} already exists.")
    plan, _ = make_plan(workspace)
    taken = {*Kinds(workspace.root).names, *plan.config["stages"], *(task.stage for task in plan.graph.tasks.values())}
    # Names that differ only in case are one file on some systems.
    if name.lower() in {each.lower() for each in (*taken, *_RESERVED)}:
        raise UserError(f"'{name}' is already the name of a stage. Choose another.")
    path.parent.mkdir(exist_ok=True)
    path.write_text(_TEMPLATE.replace("NAME=", f"{name}_lead=").replace("NAME", name), encoding="utf-8")
    print(f"Wrote {path}. Edit it, then see if it helps: chalkboost try-feature {quote(str(config))} {name}")
