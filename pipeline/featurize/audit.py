"""The leak audit: change what a feature must not depend on, describe the rows again, and compare."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.data.split import HOLDOUT, TRAIN, TUNE
from pipeline.featurize.blocks import Blocks
from pipeline.featurize.crossfit import Crossfit, describe_with, hiding, label_free
from pipeline.featurize.family import State
from pipeline.featurize.node import Node, Setting
from pipeline.featurize.view import View

_STUDENTS, _ANSWERS_EACH, _BLOCKS, _SCORED_ALONE = 60, 150, 2, 3


@dataclass(frozen=True)
class Finding:
    column: str
    problem: str


@dataclass(frozen=True)
class Audit:
    """A sample of the log with a fixed split. The last of `nodes` is audited, with its constants held fixed."""

    nodes: Sequence[Node]
    log: pl.DataFrame
    blocks: Blocks
    setting: Setting

    @classmethod
    def on_sample(cls, nodes: Sequence[Node], log: pl.DataFrame, blocks: Blocks, setting: Setting) -> "Audit":
        """Take students who share questions and classes, so that statistics across students have something to go on."""
        alike = [name for name in ("group", "question") if name in log]
        first = log.select("student", *alike).filter(pl.col("student").is_first_distinct()).sort(*alike, "student")
        picked = []
        for role, share in ((TRAIN, 1.0), (TUNE, 0.2), (HOLDOUT, 0.2)):
            having = log["student"].filter(blocks.role == role).unique()
            picked.append(
                first["student"].filter(first["student"].is_in(having.implode())).head(int(_STUDENTS * share))
            )
        rows = (
            log.select("student", role=blocks.role)
            .with_row_index()
            .filter(pl.col("student").is_in(pl.concat(picked).implode()))
        )
        kept = rows.filter(pl.int_range(pl.len()).over("student", "role") < _ANSWERS_EACH)["index"].to_numpy()
        sample = replace(blocks, role=blocks.role[kept], draw=blocks.draw[kept], count=_BLOCKS, max_rows=4 * len(kept))
        return cls(nodes, log[kept], sample, setting)

    def findings(self) -> Iterator[Finding]:
        before = self._describe(self.log)
        yield from _changed(
            before, self._describe(self.log), "changes from one run to the next on the same data. Seed any randomness."
        )
        yield from self._own_label(before)
        train = self.blocks.train
        after = self._describe(self._altered(~train))
        yield from _changed(
            before.filter(train), after.filter(train), "changes on train rows when tune or holdout labels change."
        )
        if self.blocks.forecast:
            yield from self._future(before)
        yield from self._company()
        if self._crossfit(self.log).has_one_pass:
            loop = self._crossfit(self.log).describe(one_pass=False)
            yield from _changed(before, loop, "differs between crossfit() and the loop over fit() and transform().")

    def _crossfit(self, log: pl.DataFrame, blocks: Blocks | None = None) -> Crossfit:
        return Crossfit(self.nodes, log, blocks or self.blocks, self.setting)

    def _describe(self, log: pl.DataFrame) -> pl.DataFrame:
        return self._crossfit(log).describe().with_columns(pl.Series("row", np.arange(len(log))))

    def _states(self) -> dict[str, State]:
        """Each node's state, fitted on train."""
        chains = (replace(self._crossfit(self.log), nodes=self.nodes[: end + 1]) for end in range(len(self.nodes)))
        return {chain.node.name: chain.state(self.blocks.held_out_pass()) for chain in chains}

    def _probes(self) -> Array:
        """Rows that share a pass, and so may not see one another. Under forecast there is one for each student."""
        first_block = self.blocks.block == self.blocks.block[self.blocks.train].min()
        if not self.blocks.forecast:
            return np.asarray(first_block)
        rows = np.flatnonzero(first_block)
        _, starts, counts = np.unique(self.log["student"].to_numpy()[rows], return_index=True, return_counts=True)
        return np.isin(np.arange(len(self.log)), rows[starts + counts // 2])

    def _own_label(self, before: pl.DataFrame) -> Iterator[Finding]:
        probes = self._probes()
        after = self._describe(self._altered(probes))
        yield from _changed(before.filter(probes), after.filter(probes), "changes when the row's own result changes.")

    def _future(self, before: pl.DataFrame) -> Iterator[Finding]:
        probes, view = self._probes(), View(self.log)
        probe_step = view.total((probes * (view.ints("step") + 1))[:, None])[:, 0] - 1
        unknown = (probe_step >= 0) & (view.ints("step") >= probe_step) & ~probes
        after = self._describe(self._altered(unknown))
        yield from _changed(
            before.filter(probes),
            after.filter(probes),
            "changes when the student's later or simultaneous results change.",
        )
        fewer = replace(self.blocks, role=self.blocks.role[~unknown], draw=self.blocks.draw[~unknown])
        # Label-free state is fitted once on all train rows, so it is held fixed here, as it is when scoring.
        fixed = {
            node.name: state
            for node, state in zip(self.nodes, self._states().values(), strict=True)
            if label_free(node, self.nodes)
        }
        crossfit = replace(
            self._crossfit(self.log.filter(~unknown), fewer), stored=lambda node, _: fixed.get(node.name)
        )
        after = crossfit.describe().with_row_index("row")
        yield from _changed(
            before.filter(probes),
            after.filter(probes[~unknown]),
            "changes when the student's later or simultaneous answers are removed.",
        )

    def _company(self) -> Iterator[Finding]:
        states = self._states()
        wanted = np.arange(len(self.log)) % 3 == 0
        rows = (
            hiding(self.log.drop("answer_id", strict=False), self.blocks.forecast | ~wanted)
            .with_row_index("row")
            .with_columns(wanted=wanted)
        )
        students = rows["student"].filter(wanted)
        together = describe_with(self.nodes, states, rows, self.setting).with_columns(row=students)
        chosen = students.unique().sort()
        for student in chosen.gather_every(max(len(chosen) // _SCORED_ALONE, 1)):
            alone = describe_with(self.nodes, states, rows.filter(pl.col("student") == student), self.setting)
            yield from _changed(
                together.filter(students == student),
                alone,
                "depends on which other students are scored with it. Move that work into fit().",
            )

    def _altered(self, rows: Array) -> pl.DataFrame:
        """The log with other outcomes in `rows`. Under forecast, confidence is an outcome too."""
        others = {"correct": 1 - pl.col("correct")}
        if "option" in self.log:
            others["option"] = (pl.col("option") + 1) % max(self.setting.catalog.size("option"), 1)
        if "confidence" in self.log and self.blocks.forecast:
            others["confidence"] = pl.col("confidence").fill_null(0) + 25
        changed = (
            pl.when(pl.Series(rows)).then(other).otherwise(name).cast(self.log[name].dtype).alias(name)
            for name, other in others.items()
        )
        return self.log.with_columns(changed)


def _changed(before: pl.DataFrame, after: pl.DataFrame, problem: str) -> Iterator[Finding]:
    for name in before.drop("row").columns:
        was, now = (side.get_column(name, default=pl.Series()).cast(pl.Float64).to_numpy() for side in (before, after))
        if len(was) != len(now) or not np.allclose(was, now, rtol=1e-4, atol=1e-5, equal_nan=True):
            yield Finding(name, problem)


def audit(crossfit: Crossfit) -> None:
    """Raise an error that names the file and column of the first leak in the last node."""
    node = crossfit.node
    trial = Audit.on_sample(crossfit.nodes, crossfit.log, crossfit.blocks, crossfit.setting)
    if node.family.has("calibrate"):
        Crossfit(trial.nodes, trial.log, trial.blocks, trial.setting).calibrate()
    for finding in trial.findings():
        raise node.family.error(f"the leak audit failed: column '{finding.column}' {finding.problem}")
