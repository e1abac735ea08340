"""Learners, one to a module, each a thin adapter.

A module has `Params`; `fit(train, stop, params, job)`, which saves into `job.folder` and returns each input's
importance; and `load(folder, threads)`, which returns a function from inputs and offset to the logit to add. It may
have `SPACE`, the ranges that a sweep tries; `inputs(target, columns)`, to pick its own; and `check(families)`, to
refuse a plan. It imports its library only inside functions, and names it in `LIBRARIES` if several fits may run in
threads at once.
"""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, ValidationError

from pipeline.compiled import Array
from pipeline.config.params import NamesOrSettings, by_name, first_fault
from pipeline.errors import nearest
from pipeline.registry import choices

Predictor: TypeAlias = Callable[[Array, Array], Array]
# Finding the edges of a few dozen bins is a quarter of a short fit, and a sample of this many rows places them as well.
ROWS_FOR_BINS = 6_000


@dataclass(frozen=True)
class Batch:
    """Inputs, 0/1 labels, and the logit that the learner starts from."""

    x: Array
    y: Array
    offset: Array


@dataclass(frozen=True)
class Job:
    """`names` are the columns of `x`."""

    folder: Path
    names: Sequence[str]
    seed: int
    threads: int


def threads_for(x: Array, threads: int) -> int:
    """Waking a second thread costs more than scoring a few rows."""
    return threads if len(x) > 200 else 1


def module_name(learner: str) -> str:
    return f"{__name__}.{learner}"


def adapter(learner: str) -> ModuleType:
    return importlib.import_module(module_name(learner))


def libraries_of(models: Iterable[Mapping[str, Any]], fits: int) -> list[str]:
    """What to import so that `fits` of these models can run side by side. It is empty if they should not."""
    each = [getattr(adapter(model["learner"]), "LIBRARIES", ()) for model in models]
    return sorted({name for names in each for name in names}) if fits > 1 and all(each) else []


def _checked(given: Any) -> Any:
    models = by_name(given)
    if not isinstance(models, dict) or not all(isinstance(params, dict) for params in models.values()):
        raise ValueError("Expected a list of learners, or a mapping from each to its parameters")
    return {name: _model(name, **params) for name, params in models.items()}


def _model(name: str, /, **params: Any) -> dict[str, Any]:
    if (learner := params.pop("learner", name)) not in (learners := choices(__name__)):
        raise ValueError(f"There is no learner '{learner}'. {nearest(str(learner), learners)}")
    if not str(name).isidentifier():
        raise ValueError(f"The model name '{name}' may hold only letters, digits and _")
    model = adapter(learner).Params
    try:
        checked = model.model_validate(params)
    except ValidationError as error:
        raise ValueError(first_fault(error, model)) from None
    if checked.model_extra:
        from pipeline.training.learners._booster import rehearse

        rehearse(learner, checked.model_dump_json())
    return {"learner": learner, **checked.model_dump(mode="json")}


Models: TypeAlias = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_checked, json_schema_input_type=NamesOrSettings),
    Field(validate_default=True),
]
