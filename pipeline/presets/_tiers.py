"""The default preset's split and tiers, sized to the log."""

from pipeline.presets._training import StageWriter, block, heading, line


def split_settings(writer: StageWriter) -> str:
    # More folds leave each model more rows, which matters only while rows are scarce.
    folds = 5 if writer.survey.rows < 200_000 else 3
    return f"folds: {folds}, max_rows: 500000, seed: 0"


def tiers(writer: StageWriter) -> list[str]:
    shared = (writer.targets, "offset: ability", "option_offset: distractors" * writer.has("option"))
    return [
        heading("Three tiers: choose features, predict out of fold, then stack."),
        block("select", *shared, "top: 100"),
        block("meta", "needs: [select]", *shared, "models: [lightgbm, xgboost, catboost, mlp, linear]"),
        line("stack", "needs: [meta]"),
    ]
