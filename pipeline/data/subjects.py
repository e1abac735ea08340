"""The subject tree."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from pipeline.errors import UserError
from pipeline.tables.cells import Cells
from pipeline.tables.notes import Notes
from pipeline.tables.reading import LINE


@dataclass(frozen=True)
class Tree:
    """Each listed subject's line in the file, and the names and parents of those that have them."""

    lines: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)


def read_tree(cells: Cells, roles: Mapping[str, str], notes: Notes) -> Tree:
    """A subject that is its own parent is a root, and so is a parent that has no row. A longer cycle is an error."""
    blank = pl.lit(None, pl.String)
    rows = cells.frame.select(
        LINE,
        subject=cells.ids(roles["subjects"]),
        name=cells.ids(roles["subject_name"]) if "subject_name" in roles else blank,
        parent=cells.ids(roles["parent"], optional=True) if "parent" in roles else blank,
    )
    notes.add("Rows of subjects with no id, dropped", rows.filter(pl.col("subject").is_null())[LINE])
    rows = rows.drop_nulls("subject")
    first = rows["subject"].is_first_distinct()
    notes.add("Repeated ids in subjects; the first row is kept", rows[LINE].filter(~first))
    rows = rows.filter(first)
    orphans = ~rows["parent"].is_in(rows["subject"].implode())
    notes.add("Subjects whose parent has no row, which is taken as a root", rows[LINE].filter(orphans))
    children = rows.filter(pl.col("parent") != pl.col("subject"))
    pairs = (
        rows.select("subject", LINE),
        rows.select("subject", "name").drop_nulls(),
        children.select("subject", "parent"),
    )
    tree = Tree(*(dict(pair.iter_rows()) for pair in pairs))
    _refuse_cycles(tree, cells.source)
    return tree


def _refuse_cycles(tree: Tree, source: object) -> None:
    rooted: set[str] = set()
    for subject in tree.parents:
        path: dict[str, None] = {}
        while subject in tree.parents and subject not in rooted:
            if subject in path:
                cycle = list(path)[list(path).index(subject) :]
                steps = " > ".join(f"'{each}' (line {tree.lines[each]})" for each in cycle[:10])
                raise UserError(f"{source}: {len(cycle)} subjects form a cycle: {steps}. Clear one of their parents.")
            path[subject] = None
            subject = tree.parents[subject]
        rooted.update(path)
