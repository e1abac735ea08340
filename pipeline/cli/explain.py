"""`chalkboost explain`."""

from pathlib import Path

from pipeline.cli._options import Flag, History, refuse_overwriting
from pipeline.cli._printing import OptionalOutput, write_or_print


def main(
    config: Path,
    rows: Path,
    /,
    *,
    output: OptionalOutput = None,
    history: History = None,
    features: Flag = False,
    version: int | None = None,
) -> None:
    """Give each row's prediction as a few reasons, whose logits add up to that of its chance.

    Args:
        config: The YAML file whose outputs/model/ to use, or a model folder.
        rows: A table with a student and a question on each row.
        features: List the features behind each reason.
        version: An earlier model of the project, as `chalkboost versions` lists them.
    """
    import polars as pl

    from pipeline.api import load
    from pipeline.pages.sheets import write_table

    if output:
        refuse_overwriting(output, config, rows, history)
    read, table = load(config, version=version).explainer.explain(rows, history, features)
    for note in read.notes:
        print(note)
    ids = read.ids.rename(lambda name: f"{name}_given" if name in (*table.columns, "p_correct") else name)
    table = table.with_columns(p_correct=1 / (1 + (-pl.col("logit").sum().over("row")).exp()))
    write_or_print(table.select("row").hstack(ids[table["row"]]).hstack(table.drop("row")), output, write_table)
