"""`--set path.to.key=value`."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from pipeline.config.document import Keys, parse
from pipeline.config.layout import BLOCKS, Layout
from pipeline.errors import UserError


@dataclass(frozen=True)
class Override:
    """A value to put at `keys`, counted from the top of the file. `origin` names it in errors."""

    keys: tuple[str, ...]
    value: Any
    origin: str

    @staticmethod
    def parse(text: str) -> "Override":
        path, equals, value = text.partition("=")
        origin = f"--set {text}"
        if not equals or not all(path.strip().split(".")):
            raise UserError(f"{origin}: Write it as path.to.key=value, such as --set split.seed=1.")
        keys, data = full_path(path.strip()), parse(value, origin).data
        is_stage = len(keys) == 1 and keys[0] not in Layout.model_fields and isinstance(data, dict)
        return Override(("stages", *keys) if is_stage else keys, data, origin)

    def apply(self, container: Any, skip: int = 0) -> Keys:
        """Set the value in `container`, which lies `skip` keys down the path. Returns the path, with list indices."""
        path: list[str | int] = list(self.keys[:skip])
        for name in self.keys[skip:]:
            key = self._step(container, name, path)
            path.append(key)
            if len(path) == len(self.keys):
                container[key] = deepcopy(self.value)
            elif container[key] is None:
                container[key] = {}
            container = container[key]
        return tuple(path)

    def _step(self, container: Any, name: str, path: list[str | int]) -> str | int:
        """The key or index that `name` stands for, added if it is new."""
        where = ".".join(map(str, path)).removeprefix("stages.")
        if isinstance(container, dict):
            pairs = sorted({name: None, **container}.items())
            container.clear()
            container.update(pairs)
            return name
        if not isinstance(container, list):
            raise UserError(f"{self.origin}: {where} is {container!r}, which has no '{name}' inside it.")
        if not name.isdecimal() or int(name) > len(container):
            raise UserError(
                f"{self.origin}: {where} is a list, so '{name}' must be an index from 0 to {len(container)}."
            )
        if int(name) == len(container):
            container.append(None)
        return int(name)


def full_path(path: str) -> tuple[str, ...]:
    """The keys of a dotted path from the top of the file. A stage may be named with or without `stages.`."""
    keys = tuple(path.split("."))
    if keys[0] == "stages" and keys[1:2] and keys[1] in BLOCKS:
        return keys[1:]
    if keys[0] == "sweep" and len(keys) > 2:
        return "sweep", ".".join(keys[1:])
    return keys if keys[0] in Layout.model_fields or len(keys) == 1 else ("stages", *keys)
