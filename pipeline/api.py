"""The Python API: `run` a project and `load` its model, or `read`, `fit` and `cross_validate` with no project."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.engine.resources import borrowed_threads, refuse_forked, thread_budget
from pipeline.errors import UserError, warn_of
from pipeline.folders import read_whole
from pipeline.planning import Run
from pipeline.planning import run_project as run
from pipeline.planning.plan import model_folder
from pipeline.served import Model

if TYPE_CHECKING:
    import polars as pl

    from pipeline.config.project import Project
    from pipeline.data.inspection import Findings, Protocol
    from pipeline.validation import CrossValidation

__all__ = ["Model", "Run", "cross_validate", "fit", "load", "read", "run"]


def load(path: str | Path, threads: int | None = None, *, version: int | None = None) -> Model:
    """Load a model folder, or the model of the project at `path`. This runs the feature files saved in it.

    `version` is one of the project's earlier models, as `chalkboost versions` lists them.
    """
    refuse_forked()
    from pipeline.training.saving import load_model

    return Model(read_whole(model_folder(path, version), lambda folder: load_model(folder, thread_budget(threads))))


def read(answers: Any, **data_settings: Any) -> "pl.DataFrame":
    """A row for each answer, in each student's order, under your own ids. It finds the columns that `init` finds.

    `answers` is a path or a frame, and `data_settings` are those of the `data:` block. What was dropped or repaired is
    given as a warning.
    """
    refuse_forked()
    from pipeline.data.inspection import read_answers
    from pipeline.data.log import decoded

    built, found = read_answers(answers, **data_settings)
    warn_of(found.notes)
    return decoded(built.log)


def fit(
    answers: Any,
    *,
    preset: str = "default",
    protocol: "Protocol | None" = None,
    overrides: Sequence[str] = (),
    features: str | Path | None = None,
    demographics: bool = True,
    threads: int | None = None,
    **data_settings: Any,
) -> Model:
    """Train the model that `init` and `run` would, in memory.

    Args:
        answers: A path, or a polars or pandas frame.
        preset: default, fast or winner.
        protocol: The default is forecast if the answers have a time or order, or else completion.
        overrides: Changes to the preset's settings, written as for `--set`.
        features: A folder named `features` that holds your own feature files.
        demographics: Whether students' attributes, such as age and gender, may be used.
        threads: The default is every CPU that the process may use.
        data_settings: Those of the `data:` block. Tables such as `questions` may be frames too.
    """
    refuse_forked()
    with borrowed_threads(budget := thread_budget(threads)):
        from pipeline.data.inspection import read_answers
        from pipeline.data.split import split_log
        from pipeline.frames import train_model

        built, found = read_answers(answers, protocol=protocol, demographics=demographics, **data_settings)
        project = _project(found, preset, [*overrides, f"threads={budget}"], features)
        split = split_log(built.log, project.stages["split"].params, project.protocol)
        warn_of([*found.notes, *split.notes])
        return Model(train_model(project, built.log, built.reader, split.frame, budget))


def cross_validate(
    answers: Any,
    *,
    folds: int | str = 5,
    preset: str = "default",
    protocol: "Protocol | None" = None,
    overrides: Sequence[str] = (),
    features: str | Path | None = None,
    demographics: bool = True,
    threads: int | None = None,
    **data_settings: Any,
) -> "CrossValidation":
    """Score every answer with a model that was trained without its fold. Other arguments are as for `fit`.

    `folds` is a number, or the header of your own column of folds. The result's `predictions` have a row for each input
    row, in order: null for one that was dropped.
    """
    refuse_forked()
    with borrowed_threads(budget := thread_budget(threads)):
        from pipeline.data.inspection import read_answers
        from pipeline.validation import cross_validate_log, with_key

        built, found = read_answers(answers, protocol=protocol, demographics=demographics, **data_settings)
        if isinstance(folds, str):
            settings = data_settings | with_key(found.settings, folds)
            built, found = read_answers(answers, protocol=protocol, demographics=demographics, **settings)
        project = _project(found, preset, [*overrides, f"threads={budget}"], features, unused=folds)
        result = cross_validate_log(project, built.log, built.reader, folds, budget)
    assert built.positions is not None
    predictions = result.predictions.select(each.gather(built.positions) for each in result.predictions)
    warn_of(notes := [*found.notes, *result.notes])
    return replace(result, predictions=predictions, notes=notes)


def _project(
    found: "Findings", preset: str, overrides: Sequence[str], features: str | Path | None, unused: object = None
) -> "Project":
    """The config that `init` would write, as if the log lacked the key `unused`."""
    from pipeline import presets
    from pipeline.planning.loading import load as load_config
    from pipeline.presets._survey import survey_of

    if features is not None and not (Path(features).name == "features" and Path(features).is_dir()):
        raise UserError(f"{features} is not a folder named `features`.")
    survey, root = survey_of(found), Path(features or presets.__file__).parent
    keys = {key: scope for key, scope in survey.keys.items() if key != unused}
    text = presets.for_survey(preset, replace(survey, keys=keys, columns=survey.columns - {unused}))
    return load_config(root / f"the {preset} preset", overrides, text=text).project
