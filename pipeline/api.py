"""The Python API: `run` a project and `load` its model, or `read`, `fit` and `cross_validate` with no project."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from numbers import Integral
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

    from pipeline.config.overrides import Override
    from pipeline.config.project import Project
    from pipeline.data.build import Built
    from pipeline.data.inspection import Protocol
    from pipeline.validation import CrossValidation

__all__ = ["Model", "Run", "cross_validate", "fit", "load", "read", "run"]
_TOP_LEVEL = ("protocol", "demographics", "threads")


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


def fit(answers: Any, *, preset: str = "default", protocol: "Protocol | None" = None, **settings: Any) -> Model:
    """Train the model that `init` and `run` would, in memory.

    Args:
        answers: A path, or a polars or pandas frame.
        preset: default, fast or winner.
        protocol: The default is forecast if the answers have a time or order, or else completion.
        settings: Any setting of the `data:` block, where tables such as `questions` may be frames too, and these:

            - overrides: Changes to the preset's settings, written as for `--set`.
            - features: A folder named `features` that holds your own feature files. A list is `data.features`.
            - demographics: Whether students' attributes, such as age and gender, may be used.
            - threads: The default is every CPU that the process may use.
    """
    with _prepared(answers, preset, None, protocol=protocol, **settings) as (project, built, notes, threads):
        from pipeline.data.split import split_log
        from pipeline.frames import train_model

        split = split_log(built.log, project.stages["split"].params, project.protocol)
        warn_of([*notes, *split.notes])
        return Model(train_model(project, built.log, built.reader, split.frame, threads))


def cross_validate(
    answers: Any, *, folds: int | str = 5, preset: str = "default", **settings: Any
) -> "CrossValidation":
    """Score every answer with a model that was trained without its fold. Other arguments are as for `fit`.

    `folds` is a number, or the header of your own column of folds. The result's `predictions` have a row for each input
    row, in order: null for one that was dropped.
    """
    if not isinstance(folds, Integral | str):
        raise UserError(f"`folds` is a whole number or the name of a column, not of type {type(folds).__name__}.")
    column = folds if isinstance(folds, str) else None
    with _prepared(answers, preset, column, **settings) as (project, built, notes, threads):
        from pipeline.validation import cross_validate_log

        result = cross_validate_log(project, built.log, built.reader, folds, threads)
    assert built.positions is not None
    predictions = result.predictions.select(each.gather(built.positions) for each in result.predictions)
    warn_of(notes := [*notes, *result.notes])
    return replace(result, predictions=predictions, notes=notes)


@contextmanager
def _prepared(
    answers: Any, preset: str, fold_column: str | None, /, overrides: Sequence[str] = (), **given: Any
) -> Iterator[tuple["Project", "Built", list[str], int]]:
    """The config that `init` would write, the log, the notes on it, and the threads, which hold inside the block."""
    refuse_forked()
    folder = None if isinstance(given.get("features"), list | tuple) else given.pop("features", None)
    if folder is not None and not ((folder := Path(folder).expanduser()).name == "features" and folder.is_dir()):
        raise UserError(f"{folder} is not a folder named `features`.")
    top, data, changes = _sorted(given, overrides)
    with borrowed_threads(threads := thread_budget(top.pop("threads", None))):
        from pipeline import presets
        from pipeline.data.inspection import read_answers
        from pipeline.planning.loading import load as load_config
        from pipeline.presets._survey import survey_of
        from pipeline.validation import with_key

        unused = [] if data.pop("test", None) is None else ["`test` is not used. Give it to the model's `evaluate`."]
        built, found = read_answers(answers, **top, **data)
        if fold_column:
            data |= with_key(found.settings, fold_column)
            built, found = read_answers(answers, **top, **data)
        survey, home = survey_of(found), (folder or Path(presets.__file__)).parent
        keys = {key: scope for key, scope in survey.keys.items() if key != fold_column}
        text = presets.for_survey(preset, replace(survey, keys=keys, columns=survey.columns - {fold_column}))
        name = Path(f"the {preset} preset")
        project = load_config(name, [*changes, f"threads={threads}"], text=text, home=home).project
        if "split" not in project.stages:
            raise UserError("Training needs the split, so it cannot be switched off.")
        yield project, built, [*unused, *found.notes], threads


def _sorted(given: dict[str, Any], overrides: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any], list["Override"]]:
    """The top-level and `data:` settings, with their overrides applied since reading needs them, and the others."""
    from pydantic import ValidationError

    from pipeline.config.layout import VERSION, Layout
    from pipeline.config.overrides import Override
    from pipeline.config.params import first_fault

    data = {name: copy(value) for name, value in given.items() if name not in _TOP_LEVEL}
    config, later = {name: given[name] for name in _TOP_LEVEL if given.get(name) is not None} | {"data": data}, []
    for change in map(Override.parse, [overrides] if isinstance(overrides, str) else overrides):
        if change.keys[0] in (*_TOP_LEVEL, "data"):
            change.apply(config)
        else:
            later.append(change)
    try:
        layout = Layout.model_validate({**config, "version": VERSION})
    except ValidationError as error:
        raise UserError(first_fault(error)) from None
    return layout.model_dump(include=config.keys() & _TOP_LEVEL), layout.data or {}, later
