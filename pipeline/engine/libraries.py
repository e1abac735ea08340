"""The installed version of what an import names."""

import re
from functools import cached_property, lru_cache
from importlib.metadata import Distribution, distributions

from pipeline.engine.keys import installed


class Libraries:
    """`packages_distributions` would tell the same, but it makes an object of every installed file, which is slow."""

    def __init__(self) -> None:
        self._versions: dict[str, str] = {}

    @staticmethod
    def installed() -> "Libraries":
        return _libraries(installed())

    def version(self, module: str) -> str:
        """The versions of the distributions that provide a top-level module. It is empty if none does."""
        if module not in self._versions:
            start = re.compile(f"\n{re.escape(module)}[/.\n]")
            found = [each.metadata for each, listing in self._listings if start.search(listing)]
            first = {metadata["Name"]: metadata["Version"] for metadata in reversed(found)}
            self._versions[module] = " ".join(first[name] for name in sorted(first))
        return self._versions[module]

    @cached_property
    def _listings(self) -> list[tuple[Distribution, str]]:
        """Lines that each begin with a top-level name of the distribution."""
        return [
            (each, f"\n{each.read_text('top_level.txt') or each.read_text('RECORD') or ''}\n")
            for each in distributions()
        ]


@lru_cache(maxsize=1)
def _libraries(environment: str) -> Libraries:
    return Libraries()
