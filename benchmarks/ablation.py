"""What each feature stage adds to a project: one LightGBM with and without its columns, scored on the holdout.

    python -m benchmarks.ablation PROJECT [PROJECT ...]

The figure is the rise in log loss without the stage, times 10,000, with its standard error by student. Without
`ability`, the trees also start from a constant; stages that need it keep their columns.
"""

import tempfile
from pathlib import Path

import cyclopts
import numpy as np

import pipeline
from pipeline.compiled import Array
from pipeline.engine.resources import thread_budget
from pipeline.training.described import Described
from pipeline.training.examples import inputs_for
from pipeline.training.learners import Batch, Job, lightgbm
from pipeline.training.metrics import losses, mean_and_error
from pipeline.training.tiers import PARTS

SETTINGS = lightgbm.Params(learning_rate=0.1, patience=20)


def ablate(project: Path) -> None:
    artifacts = pipeline.run(project, stages=["columns"], quiet=True).artifacts
    stages = {name: folder for name, folder in artifacts.items() if (folder / "features.parquet").exists()}
    described = Described(
        {"rows": artifacts["rows"], **{f"features/{name}": folder for name, folder in stages.items()}}
    )
    inputs, threads = inputs_for("correct", described.stage_of), thread_budget(None)
    features = described.features(inputs)
    parts = [described.examples("correct", features, described.positions("correct", role)) for role in PARTS.values()]

    def holdout_losses(without: str | None) -> Array:
        names = [name for name in inputs if described.stage_of[name] != without]
        train, tune, holdout = (
            Batch(part.matrix(names), part.y, part.logit("ability_logit") * (without != "ability")) for part in parts
        )
        with tempfile.TemporaryDirectory() as folder:
            lightgbm.fit(train, tune, SETTINGS, Job(Path(folder), names, 0, threads))
            return losses(holdout.y, holdout.offset + lightgbm.load(Path(folder), threads)(holdout.x, holdout.offset))

    everything, student = holdout_losses(None), described.rows["student"].to_numpy()[parts[-1].row]
    print(f"{project}: log loss {np.mean(everything):.4f}", flush=True)
    for stage in sorted(stages):
        rise, error = mean_and_error(1e4 * (holdout_losses(stage) - everything), student)
        print(f"  {stage:<20}{rise:+6.0f} ± {error:.0f}", flush=True)


def main(*projects: Path) -> None:
    for project in projects:
        ablate(project)


if __name__ == "__main__":
    cyclopts.run(main)
