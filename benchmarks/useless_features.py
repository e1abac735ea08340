"""How often `try-feature` says "helps" of features that cannot: noise, copies of columns, and encodings of random keys.

python -m benchmarks.useless_features [--answers PATH] [--protocol completion] [--preset default] [--count 100]
"""

import tempfile
from collections import Counter
from pathlib import Path

import cyclopts
import numpy as np
import polars as pl

import pipeline
from benchmarks._measuring import chalkboost
from pipeline.config.document import read_document
from pipeline.engine.progress import plain_console
from pipeline.planning.plan import Workspace
from pipeline.planning.trying import try_feature

# A row's lot follows from what it is, so it is the same in every pass.
_LOT = 'pl.struct("student", "question", "step").hash({seed})'
_NOISE = f"""import polars as pl
def transform(rows):
    return rows.select("row", tried=({_LOT} % 1000).cast(pl.Int32))
"""
_COPY = """import polars as pl
def transform(rows):
    return rows.select("row", tried=rows[{column!r}].cast(pl.Float32) * 2)
"""
_ENCODING = f"""import polars as pl
KEY = ({_LOT} % {{levels}}).alias("lot")
def fit(source):
    return {{{{"means": source.group_by(KEY).agg(tried=pl.mean("correct"))}}}}
def transform(rows, state):
    return rows.with_columns(KEY).join(state["means"], on="lot", how="left").select("row", "tried")
"""
_LEVELS = (2, 5, 10, 30, 100, 1000, 10_000)


def columns_of(root: Path) -> list[tuple[str, str]]:
    """Run the project, and list each feature stage's columns."""
    artifacts, stages = pipeline.run(root, quiet=True).artifacts, read_document(root / "stages.yaml").data["stages"]
    tables = {stage: path for stage in stages if stage in artifacts for path in artifacts[stage].glob("features.*")}
    return [(stage, name) for stage, path in tables.items() for name in pl.read_parquet_schema(path) if name[0] != "_"]


def measure(root: Path, count: int) -> None:
    columns, verdicts = columns_of(root), Counter[tuple[str, str]]()
    (root / "features").mkdir(exist_ok=True)
    for seed in range(count):
        stage, column = columns[np.random.default_rng(seed).integers(len(columns))]
        kind, text = [("noise", _NOISE), ("copy", _COPY), ("encoding", _ENCODING)][seed % 3]
        source = text.format(seed=seed, column=column, levels=_LEVELS[seed // 3 % len(_LEVELS)])
        (root / "features" / f"useless{seed}.py").write_text(source)
        needs = [f"useless{seed}.needs=[{stage}]"] * (kind == "copy")
        result = try_feature(Workspace(root), f"useless{seed}", needs, plain_console(quiet=True))
        (root / "features" / f"useless{seed}.py").unlink()
        verdicts[kind, result["verdict"]] += 1
        if result["verdict"] == "helps":
            print(f"  {kind} {column if kind == 'copy' else seed}: {result['gain']}", flush=True)
    for (kind, verdict), times in sorted(verdicts.items()):
        print(f"{kind:<10}{verdict:<9}{times:>4}")


def main(answers: Path | None = None, protocol: str = "completion", preset: str = "default", count: int = 100) -> None:
    """Without --answers the log is simulated."""
    with tempfile.TemporaryDirectory() as root:
        source = ["--answers", answers.resolve()] if answers else []
        chalkboost("init", root, "--protocol", protocol, "--preset", preset, *source)
        measure(Path(root), count)


if __name__ == "__main__":
    cyclopts.run(main)
