"""The quickest good model of correctness: an ability model, a few residual encodings and one small LightGBM."""

from pipeline.presets._survey import InitRequest, Survey, survey
from pipeline.presets._training import StageWriter, block, line

_RESIDUALS = "student+tags student+quiz student+confidence question+group question+confidence confidence"
_LIGHTGBM = "rounds: 80, patience: 10, learning_rate: 0.16, num_leaves: 20, max_bin: 63"


def render(request: InitRequest) -> str:
    return for_survey(survey(request))


def for_survey(found: Survey) -> str:
    writer = StageWriter(found)
    # Similar questions stand in for quizzes. They make most of the columns, so each tree then takes a smaller share.
    similar = not (writer.forecast or writer.has("quiz"))
    lightgbm = f"{{{_LIGHTGBM}, feature_fraction: {0.25 if similar else 0.5}}}"
    stages = [
        line("attributes"),
        line("ability", "sweeps: 5, calibration_rows: 0"),
        writer.keyed("residuals", _RESIDUALS.split(), "kind: residual_encoding", needs=["ability"]),
        line("recency", "needs: [ability]", when=writer.forecast),
        line("similar_questions", "needs: [ability], neighbours: 40", when=similar),
        block("meta", "offset: ability", f"models: {{lightgbm: {lightgbm}}}"),
        line("stack", "needs: [meta], models: []", "calibrates, and keeps the ability model if trees add nothing"),
    ]
    return writer.render(f"folds: 1, blocks: {8 if writer.forecast else 5}, max_rows: 150000, seed: 0", stages)
