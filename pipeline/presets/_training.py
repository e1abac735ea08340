"""What the presets that train a model share: leaving out what the data cannot support, and writing the rest."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.featurize.discovery import discover, folders
from pipeline.featurize.family import Layout
from pipeline.featurize.stage import FeatureStage
from pipeline.featurize.sums import refuse_keys
from pipeline.presets._survey import Survey, quote

# The stages that derive keys, with the settings under which they derive the most.
_DERIVING: dict[str, dict[str, object]] = {
    "time": {},
    "pace": {},
    "history": {},
    "problem_sets": {},
    "recency": {"scopes": ["_set"]},
}
# With fewer, questions are known poorly, and what predicts an answer is spread thinly over many columns.
_ANSWERS_A_QUESTION = 30


@dataclass(frozen=True)
class StageWriter:
    """Builds the lines under `stages:` for one surveyed log."""

    survey: Survey

    @property
    def forecast(self) -> bool:
        return self.survey.protocol == "forecast"

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            self.survey.columns, self.survey.calendar, self.survey.protocol, self.survey.signals, self.survey.text
        )

    @property
    def sparse(self) -> bool:
        return self.survey.rows < _ANSWERS_A_QUESTION * (self.survey.questions or 0)

    def has(self, *columns: str) -> bool:
        return self.survey.columns.issuperset(columns)

    @cached_property
    def _made_by(self) -> dict[str, str]:
        """The stage that derives each column that can be a key."""
        files = discover(folders(Path())[0].parent)
        possible = [
            name for name in _DERIVING if (self.has("time") if name in ("time", "pace") else self.layout.ordered)
        ]
        stages = (FeatureStage.load(name, _DERIVING[name], files[name].path) for name in possible)
        return {
            column: stage.name
            for stage in stages
            for column in stage.family.call("provides", params=stage.params, layout=self.layout)
        }

    def usable(self, keys: Iterable[str]) -> list[str]:
        """The keys whose columns exist, and that the protocol allows."""
        known = self.survey.columns | self._made_by.keys() | {"subject"}
        return [
            key for key in keys if known.issuperset(key.split("+")) and not refuse_keys([key.split("+")], self.layout)
        ]

    def keyed(
        self, name: str, keys: Iterable[str], *settings: str, needs: Iterable[str] = (), field: str = "keys"
    ) -> str:
        """A stage over the usable `keys`, which needs whatever derives their columns. With none, it is left out."""
        if not (keys := self.usable(keys)):
            return ""
        needed = {
            *needs,
            *(self._made_by[column] for key in keys for column in key.split("+") if column in self._made_by),
        }
        listed = _wrapped(
            f"{field}: [", [key if re.fullmatch(r"\w+(\+\w+)+|_\w+", key) else quote(key) for key in keys]
        )
        return block(name, *settings, *([f"needs: [{', '.join(sorted(needed))}]"] if needed else []), listed)

    @property
    def targets(self) -> str:
        return "targets: [correct, option]" if self.has("option") else ""

    def render(self, split: str, stages: Iterable[str]) -> str:
        """`split` holds that block's settings, other than the shares."""
        shares = ", ".join(f"{name}: {value}" for name, value in self.survey.split().items())
        return f"{self.survey.header}\nsplit: {{{shares}, {split}}}\n\nstages:\n{self.survey.stages}{''.join(stages)}"


def _wrapped(opening: str, items: list[str]) -> str:
    """A list on as many lines as it takes. A name may hold spaces, so lines break only between items."""
    lines = [opening + items[0]]
    for item in items[1:]:
        lines[-1:] = [f"{lines[-1]}, {item}"] if len(lines[-1]) + len(item) < 110 else [f"{lines[-1]},", " " * 6 + item]
    return "\n".join(lines) + "]"


def line(name: str, settings: str = "", comment: str = "", *, when: object = True) -> str:
    """A stage on one line. Its kind is its name."""
    return f"  {name}: {{{settings}}}{f'  # {comment}' if comment else ''}\n" if when else ""


def block(name: str, *settings: str) -> str:
    return f"  {name}:\n" + "".join(f"    {setting}\n" for setting in settings if setting)


def heading(text: str) -> str:
    return f"\n  # {text}\n"
