"""One line of the `sweep:` block."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, FiniteFloat, StrictInt, model_validator

from pipeline.config.params import Settings


class Bounds(Settings):
    """The values that a sweep may give one setting: `low` to `high`, or `choices`."""

    low: StrictInt | FiniteFloat | None = None
    """The least value. With whole numbers at both ends, only whole numbers are tried, unless the setting is a float."""
    high: StrictInt | FiniteFloat | None = None
    """The greatest value."""
    log: bool = False
    """Spread trials evenly over orders of magnitude."""
    step: StrictInt | FiniteFloat | None = None
    """Try only `low` plus multiples of this."""
    choices: list[Any] | None = Field(None, min_length=1)
    """The values to try. A bare list means the same."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("Give either choices, or low and high.")
        elif self.low is None or self.high is None:
            raise ValueError("Give low and high, or a list of choices.")
        elif self.low >= self.high:
            raise ValueError("low must be less than high.")
        elif self.log and (self.low <= 0 or self.step):
            raise ValueError("A log range needs low above 0, and takes no step.")
        elif self.step is not None and self.step <= 0:
            raise ValueError("step must be above 0.")
        return self


def _from_list(value: object) -> object:
    return {"choices": value} if isinstance(value, list) else value


Range = Annotated[Bounds, BeforeValidator(_from_list, json_schema_input_type=Bounds | list[Any])]
