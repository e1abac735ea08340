"""Learners, one to a module, each a thin adapter.

A module has `Params`; `fit(train, stop, params, job)`, which saves into `job.folder` and returns each input's
importance; and `load(folder, threads)`, which returns a function from inputs and offset to the logit to add. It may
have `SPACE`, the ranges that a sweep tries; `inputs(target, columns)`, to pick its own; and `check(families)`, to
refuse a plan. It imports its library only inside functions.
"""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, ClassVar, TypeAlias

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from pipeline.compiled import Array
from pipeline.config.params import NamesOrSettings, Settings, by_name, first_fault
from pipeline.errors import nearest
from pipeline.registry import choices

Predictor: TypeAlias = Callable[[Array, Array], Array]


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


class BoosterParams(Settings):
    """Declared parameters have our defaults. Any other name that the library knows is passed through to it."""

    model_config = ConfigDict(extra="allow")
    RESERVED: ClassVar[Collection[str]] = ()

    rounds: int = Field(2000, ge=1)
    """The most trees."""
    patience: int = Field(30, ge=1)
    """Stop after this many trees that do not improve the tune loss."""

    @classmethod
    def known(cls) -> Mapping[str, str]:
        """Every name that the library accepts, and the name that it is an alias of."""
        raise NotImplementedError

    @model_validator(mode="before")
    @classmethod
    def _canonical(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() <= cls.model_fields.keys():
            return given
        names = {**cls.known(), **{name: name for name in cls.model_fields}}
        spelled: dict[str, str] = {}
        for name in given:
            if name not in names:
                raise ValueError(f"There is no parameter '{name}'. {nearest(name, names)}")
            if names[name] in cls.RESERVED:
                raise ValueError(f"'{name}' is set by the trainer, and cannot be changed here")
            if (other := spelled.setdefault(names[name], name)) != name:
                raise ValueError(f"'{name}' is another name for {other}. Keep one")
        return {canonical: given[name] for canonical, name in spelled.items()}

    def native(self) -> dict[str, Any]:
        return self.model_dump(exclude={"rounds", "patience"})


def threads_for(x: Array, threads: int) -> int:
    """Waking a second thread costs more than scoring a few rows."""
    return threads if len(x) > 200 else 1


def module_name(learner: str) -> str:
    return f"{__name__}.{learner}"


def adapter(learner: str) -> ModuleType:
    return importlib.import_module(module_name(learner))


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
        return {"learner": learner, **model.model_validate(params).model_dump(mode="json")}
    except ValidationError as error:
        raise ValueError(first_fault(error, model)) from None


Models: TypeAlias = Annotated[
    dict[str, dict[str, Any]],
    BeforeValidator(_checked, json_schema_input_type=NamesOrSettings),
    Field(validate_default=True),
]
