"""What each feature stage adds to a project: one LightGBM with and without its columns, scored on the holdout.

    python -m benchmarks.ablation PROJECT [PROJECT ...]

The figure is the rise in log loss without the stage, times 10,000, with its standard error by student. Without
`ability`, the trees also start from a constant; stages that need it keep their columns.
"""

from pathlib import Path

import cyclopts
import numpy as np

import pipeline
from pipeline.compiled import Array
from pipeline.engine.resources import thread_budget
from pipeline.intervals import mean_and_error
from pipeline.stages._dataset import open_dataset
from pipeline.training.examples import inputs_for
from pipeline.training.fitting import Learner
from pipeline.training.metrics import losses
from pipeline.training.tiers import fit_fold

SETTINGS = {"learner": "lightgbm", "learning_rate": 0.1, "patience": 20}


def ablate(project: Path) -> None:
    artifacts = pipeline.run(project, stages=["columns"], quiet=True).artifacts
    stages = {name: folder for name, folder in artifacts.items() if (folder / "features.parquet").exists()}
    dataset = open_dataset({"rows": artifacts["rows"], "features": stages})
    inputs, learner = inputs_for("correct", dataset.stage_of), Learner(SETTINGS, 0, thread_budget(None))
    holdout = dataset.rows[dataset.positions("correct", "holdout")]

    def holdout_losses(without: str | None) -> Array:
        names = [name for name in inputs if dataset.stage_of[name] != without]
        trained = fit_fold(dataset, "correct", learner, None if without == "ability" else "ability", [names], None)
        return losses(holdout["correct"].to_numpy(), trained.logits["holdout"])

    everything, student = holdout_losses(None), holdout["unit"].to_numpy()
    print(f"{project}: log loss {np.mean(everything):.4f}", flush=True)
    for stage in sorted(stages):
        rise, error = mean_and_error(1e4 * (holdout_losses(stage) - everything), student)
        print(f"  {stage:<20}{rise:+6.0f} ± {error:.0f}", flush=True)


def main(*projects: Path) -> None:
    for project in projects:
        ablate(project)


if __name__ == "__main__":
    cyclopts.run(main)
