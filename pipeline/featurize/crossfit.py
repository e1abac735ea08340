"""Cross-fitting: the engine's loop over `fit` and `transform`, which decides what labels each call sees."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.featurize.blocks import Blocks, Pass
from pipeline.featurize.family import State
from pipeline.featurize.node import Node, Setting, needed_from


def label_free(node: Node, nodes: Sequence[Node]) -> bool:
    """Whether no label can reach `node`, even through the stages it needs."""
    return not node.family.uses_labels and all(label_free(other, nodes) for other in nodes if other.name in node.needs)


def offered(rows: pl.DataFrame, node: Node, upstream: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """`rows` with the columns of the stages that `node` needs."""
    return rows.with_columns(column for name in node.needs for column in upstream[name])


def hiding(rows: pl.DataFrame, visible: Array) -> pl.DataFrame:
    labels = [name for name in ("correct", "option") if name in rows.columns]
    return (
        rows
        if visible.all()
        else rows.with_columns(pl.when(pl.Series(visible)).then(name).alias(name) for name in labels)
    )


@dataclass
class Crossfit:
    """Describes a log with the last of `nodes`; the others are the stages it needs, in order.

    `stored` may return the state that a node already has for a pass; `keep` is handed each new state, and
    `expect` is told the number of columns before the bulk of the work.
    """

    nodes: Sequence[Node]
    log: pl.DataFrame
    blocks: Blocks
    setting: Setting
    stored: Callable[[Node, str], State | None] = lambda node, name: None
    keep: Callable[[str, State], None] = lambda name, state: None
    expect: Callable[[int], None] = lambda columns: None
    progress: Callable[[int, int], None] = lambda done, total: None
    _fixed: dict[str, pl.DataFrame] = field(default_factory=dict, init=False)

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    @cached_property
    def _rows(self) -> pl.DataFrame:
        return self.log.drop("answer_id", strict=False).with_row_index("row").with_columns(wanted=True)

    @property
    def has_one_pass(self) -> bool:
        plain = not (self.blocks.forecast or self.blocks.ordered) and self.blocks.n_described > 1
        return plain and self.node.family.has("crossfit") and not self._refits_upstream

    @property
    def _refits_upstream(self) -> bool:
        return not all(label_free(node, self.nodes) for node in self.nodes[:-1])

    def calibrate(self) -> None:
        if self.node.family.has("calibrate"):
            one = self.blocks.held_out_pass()
            self.node.calibrate(self._source(self._inputs(one), one), self.setting)

    def describe(self, one_pass: bool = True) -> pl.DataFrame:
        """The columns of every described row, in the log's order."""
        held_out = self.blocks.held_out_pass()
        if label_free(self.node, self.nodes):
            return self._describe(Pass(held_out.name, held_out.source, held_out.visible, self.blocks.described))
        parts = [(np.flatnonzero(held_out.wanted), self._describe(held_out))]
        self.expect(parts[0][1].width)
        if one_pass and self.has_one_pass:
            wanted = self.blocks.described & self.blocks.train
            rows = self._inputs(held_out).with_columns(wanted=wanted).drop("key", strict=False)
            parts.append((np.flatnonzero(wanted), self.node.crossfit(rows, self.blocks.block, self.setting)))
        else:
            for number in range(self.blocks.n_described):
                self.progress(number + 1, self.blocks.n_described + 1)
                if (one := self.blocks.training_pass(number)).wanted.any():
                    parts.append((np.flatnonzero(one.wanted), self._describe(one)))
        if any(columns.columns != parts[0][1].columns for _, columns in parts):
            raise self.node.family.error("it returned different columns for different blocks of rows.")
        order = np.argsort(np.concatenate([rows for rows, _ in parts]), kind="stable")
        together = pl.concat([columns for _, columns in parts], how="vertical_relaxed")
        return together[order] if together.width else together

    def state(self, one: Pass) -> State:
        return self._fit(self.node, self._inputs(one), one) if self.node.family.has("fit") else {}

    def _describe(self, one: Pass) -> pl.DataFrame:
        rows = self._inputs(one)
        state = self._fit(self.node, rows, one)
        self.keep(one.name, state)
        whole_students = pl.Series(self._students_of(one.wanted)).gather(rows["row"])
        rows = rows.with_columns(wanted=pl.Series(one.wanted).gather(rows["row"]))
        return self.node.describe(rows if whole_students.all() else rows.filter(whole_students), state, self.setting)

    def _students_of(self, mask: Array) -> Array:
        student = self._rows["student"].to_numpy()
        chosen = np.zeros(student[-1] + 1, bool)
        chosen[student[mask]] = True
        return np.asarray(chosen[student])

    def _inputs(self, one: Pass) -> pl.DataFrame:
        """The log with labels hidden, and upstream columns refitted on the same source.

        Where a stage has to be refitted, only the students that the pass involves are kept.
        """
        involved = np.ones(1, bool)
        if self._refits_upstream:
            involved = self._students_of((one.source if self._fits else False) | one.wanted)

        def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
            return frame if involved.all() or not frame.width else frame.filter(involved)

        rows, upstream = narrowed(hiding(self._rows, one.visible)), {}
        for node in self.nodes[:-1]:
            if label_free(node, self.nodes):
                upstream[node.name] = narrowed(self._fixed_columns(node))
            else:
                upstream[node.name] = self._upstream(node, offered(rows, node, upstream), one)
        return offered(rows, self.node, upstream)

    @property
    def _fits(self) -> bool:
        return any(node.family.has("fit") or node.family.has("calibrate") for node in self.nodes)

    def _fixed_columns(self, node: Node) -> pl.DataFrame:
        if node.name not in self._fixed:
            self._fixed[node.name] = self._upstream(
                node, offered(self._rows, node, self._fixed), self.blocks.held_out_pass()
            )
        return self._fixed[node.name]

    def _upstream(self, node: Node, rows: pl.DataFrame, one: Pass) -> pl.DataFrame:
        return node.describe(rows, self._fit(node, rows, one), self.setting, needed_from(node, self.nodes))

    def _fit(self, node: Node, rows: pl.DataFrame, one: Pass) -> State:
        if (state := self.stored(node, one.name)) is not None:
            return state
        return node.fit(self._source(rows, one), self.setting) if node.family.has("fit") else {}

    @staticmethod
    def _source(rows: pl.DataFrame, one: Pass) -> pl.DataFrame:
        return rows if one.source.all() else rows.filter(pl.Series(one.source).gather(rows["row"]))


def describe_with(
    nodes: Sequence[Node], states: Mapping[str, State], rows: pl.DataFrame, setting: Setting
) -> pl.DataFrame:
    """Every node's columns for the wanted rows, from fitted states. This is how the saved model describes rows."""
    everyone, upstream, columns = rows.with_columns(wanted=True), dict[str, pl.DataFrame](), []
    for node in nodes:
        if any(node.name in other.needs for other in nodes):
            whole = node.describe(offered(everyone, node, upstream), states[node.name], setting)
            needed = needed_from(node, nodes)
            upstream[node.name] = whole[[name for name in whole.columns if needed is None or name in needed]]
            columns += whole.filter(rows["wanted"]).get_columns() if whole.width else []
        else:
            columns += node.describe(offered(rows, node, upstream), states[node.name], setting).get_columns()
    return pl.DataFrame(columns)
