"""The item model on questions that were left out of its fit, with and without their wording.

python -m benchmarks.new_questions ANSWERS.csv QUESTIONS.csv [--encoder Xenova/all-MiniLM-L6-v2]
"""

from pathlib import Path

import cyclopts
import numpy as np
from sklearn.metrics import roc_auc_score

from pipeline.compiled import Array
from pipeline.data.inspection import read_answers
from pipeline.data.log import Log
from pipeline.featurize.crossfit import as_rows, fit_states, hide_outcomes, transform_with
from pipeline.featurize.discovery import discover
from pipeline.featurize.stage import CommonArguments, FeatureStage
from pipeline.training.metrics import log_loss

FOLDS = 8


def logits(log: Log, text: dict[str, object] | None) -> Array:
    """Each answer's logit, from a fit without its question. `text` has that stage's settings, or is None."""
    files, common = discover(Path()), CommonArguments(log.catalog, "completion", len(log.answers))
    stages = [] if text is None else [FeatureStage.load("text", text, files["text"].path)]
    encoded = fit_states(stages, log.answers, common, {})
    settings = {"dimensions": 6, "guessing": True, "effects": False, "needs": list(encoded)}
    stages.append(FeatureStage.load("ability", settings, files["ability"].path))
    fold = np.random.default_rng(0).integers(0, FOLDS, log.catalog.size("question"))[log.answers["question"].to_numpy()]
    found = np.empty(len(fold))
    for new in (fold == number for number in range(FOLDS)):
        states = fit_states(stages, log.answers.filter(~new), common, encoded)
        rows = hide_outcomes(as_rows(log.answers, new), ~new, common.availability)
        found[new] = transform_with(stages, states, rows, common)["ability_logit"]
    return found


def main(answers: Path, questions: Path, encoder: str | None = None) -> None:
    log = read_answers(answers, protocol="completion", questions=questions)[0].log
    correct = log.answers["correct"].to_numpy()
    ways: dict[str, dict[str, object] | None] = {"subjects": None, "n-grams": {}}
    if encoder:
        ways[encoder] = {"encoder": encoder}
    for name, text in ways.items():
        found = logits(log, text)
        print(f"{name:<30}AUC {roc_auc_score(correct, found):.4f}, log loss {log_loss(correct, found):.4f}")


if __name__ == "__main__":
    cyclopts.run(main)
