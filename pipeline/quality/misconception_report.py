"""Misconceptions under the user's own ids and subject names."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.data.catalog import Catalog
from pipeline.latent.subjects import lineage, listed
from pipeline.pages.html import write_page

_NAMES_SHOWN = 3


def named(found: pl.DataFrame, catalog: Catalog, wording: pl.DataFrame | None = None) -> pl.DataFrame:
    """`subjects` lists each question's most specific ones. `text` is its `wording`, or else the catalog's, if any."""
    if wording is None and catalog.question_text is not None:
        wording = pl.DataFrame({"question": catalog.ids["question"], "wording": catalog.question_text})
    own = listed(catalog)[catalog.question_tags[found["question"].to_numpy()]]
    specific = (own * (own @ lineage(catalog) == 1)).tocsr()
    specific.eliminate_zeros()
    lists = np.split(specific.indices, specific.indptr[1:])[:-1]
    table = found.with_columns(
        question=catalog.ids["question"].gather(found["question"]),
        option=catalog.ids["option"].gather(found["option"]),
        subjects=pl.Series([catalog.subject_names.gather(each).to_list() for each in lists], dtype=pl.List(pl.String)),
    )
    if wording is None:
        return table
    return table.join(wording.select("question", text="wording"), "question", "left", maintain_order="left")


def overview(table: pl.DataFrame) -> list[dict[str, Any]]:
    """A row for each cluster, with its commonest subjects."""
    return [
        {
            "cluster": number,
            "options": members.height,
            "picks": members["picks"].sum(),
            "subjects": "; ".join(_commonest(members["subjects"].explode().drop_nulls())),
        }
        for (number,), members in table.group_by("cluster", maintain_order=True)
    ]


def _commonest(names: pl.Series) -> list[str]:
    return names.value_counts().sort(-pl.col("count").cast(pl.Int64), names.name)[names.name][:_NAMES_SHOWN].to_list()


def flat(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(pl.col("subjects").list.join("; "))


def write_report(path: Path, table: pl.DataFrame, holders: pl.DataFrame | None) -> None:
    """Students are named only if `holders` is given."""
    clusters = []
    for about, part in zip(overview(table), flat(table).partition_by("cluster"), strict=True):
        students = None if holders is None else holders.filter(cluster=about["cluster"])["student"].to_list()
        clusters.append((about, part.drop("cluster").to_dicts(), students))
    write_page(path, "misconceptions.html", clusters=clusters)
