"""A unit of cached work, and what its function is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.files import write_json

SUMMARY = "summary.json"


@dataclass(frozen=True)
class Task:
    """Plain data that says how to build one artifact folder, so that any process can run it.

    Attributes:
        name: The stage's name, or `stage/part/...` for one of its parts. Other tasks refer to it by this.
        function: `module:function`. It takes a `Context` and fills `Context.out`.
        params: JSON values. All of them are in the cache key.
        inputs: Alias to the name of another task. The key covers that artifact's content.
        files: Alias to a user's file. The key covers its content, not its path.
        sources: Alias to a Python file that the function loads by path. The key covers it and all it imports.
        modules: Modules that the function imports by name at run time. The key covers them and all they import.
        publish: Path inside the artifact (file or folder) to its path under outputs/. Absent ones are skipped.
        after: Tasks that must succeed first, though their content is not in the key.
        record: Small files of the artifact that are copied into the record of each run.
        libraries: If any are named, the task may run in a thread beside others of its sort. They are imported first,
            since two threads that import overlapping packages can each be given a half-made module.

    Mappings reach the function sorted by key, since their order is in no cache key. Use a list where order matters.
    """

    name: str
    function: str
    params: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    sources: Mapping[str, Path] = field(default_factory=dict)
    modules: Sequence[str] = ()
    publish: Mapping[str, str] = field(default_factory=dict)
    after: Sequence[str] = ()
    record: Sequence[str] = ()
    libraries: Sequence[str] = ()

    @property
    def stage(self) -> str:
        return self.name.partition("/")[0]

    @property
    def upstream(self) -> list[str]:
        return [*self.inputs.values(), *self.after]


@dataclass(frozen=True)
class Context:
    """A task's view of the world: its parameters, where its inputs lie, and the empty folder to fill.

    `timings` gives the seconds that each earlier task took when it was built. It is in no key, so it is for display.
    """

    params: Mapping[str, Any]
    inputs: Mapping[str, Path]
    files: Mapping[str, Path]
    sources: Mapping[str, Path]
    out: Path
    threads: int
    progress: Callable[[int, int], None] = lambda done, total: None
    timings: Mapping[str, float] = field(default_factory=dict)

    def summarise(self, title: str, rows: Sequence[Mapping[str, object]] = (), notes: Sequence[str] = ()) -> None:
        """Leave a table and notes, which every run that includes this task prints at its end."""
        write_json(self.out / SUMMARY, {"title": title, "rows": list(rows), "notes": list(notes)})


def entry(function: Callable[[Context], None]) -> str:
    """The `Task.function` that names `function`."""
    return f"{function.__module__}:{function.__name__}"
