"""A stage that sums its inputs, a file's numbers and what a plug-in returns."""

import importlib
import os
import sys
import time
import types
import uuid
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from pipeline.config.params import Settings
from pipeline.engine.task import Task, entry
from pipeline.errors import UserError


class Knobs(Settings):
    depth: int = 1
    rate: float = 0.5


class Params(Settings):
    add: int = 0
    file: str | None = None
    folder: str | None = None
    plugin: str | None = None
    publish: str | None = None
    parts: int = 0
    label: str = ""
    mode: Literal["plain", "refuse", "crash", "threads", "full"] = "plain"
    steps: tuple[int, ...] = (1, 2)
    knobs: dict[str, Knobs] = Field({"first": Knobs(), "second": Knobs()})

    @field_validator("knobs", mode="before")
    @classmethod
    def _from_names(cls, value):
        value = {name: {} for name in value} if isinstance(value, list) else value
        if isinstance(value, dict) and "banned" in value:
            raise ValueError("'banned' is no knob.")
        return value


def plan(stage, project):
    params = stage.params
    files = {"numbers": project.root / params.file} if params.file else {}
    if params.folder:
        project.watch(project.root / params.folder)
        files |= {path.name: path for path in (project.root / params.folder).iterdir()}
    shared = {"params": params.model_dump(mode="json"), "files": files, "function": entry(build)}
    inputs = {name: name for name in stage.needs}
    parts = [
        Task(f"{stage.name}/{part}", entry(build), {**shared["params"], "part": part}, inputs)
        for part in range(params.parts)
    ]
    whole = Task(
        stage.name,
        **shared,
        inputs=inputs | {part.name: part.name for part in parts},
        sources={"plugin": project.root / params.plugin} if params.plugin else {},
        publish={"result": params.publish} if params.publish else {},
        record=["result/value.txt"],
    )
    return [*parts, whole]


def build(context):
    params = context.params
    (context.out / "result").mkdir()
    (context.out / "result" / "value.txt").write_text("half written")
    meet_the_test(f"{params['label']}{params.get('part', '')}")
    if params["mode"] == "refuse":
        raise UserError("The toy refuses.")
    if params["mode"] == "crash":
        os._exit(9)
    if params["mode"] == "full":
        raise OSError(28, "No space left on device")
    value = params["add"] + params.get("part", 0)
    value += sum(int((folder / "result" / "value.txt").read_text()) for folder in context.inputs.values())
    value += sum(int(word) for path in context.files.values() for word in path.read_text().split())
    if "plugin" in context.sources:
        value += _load(context.sources["plugin"]).value()
    (context.out / "result" / "value.txt").write_text(str(value))
    if params["publish"] == "model":
        for number in range(20):
            (context.out / "result" / f"copy-{number}.txt").write_text(str(value))
    if params["mode"] == "threads":
        context.summarise("Threads", notes=[f"pools: {sorted(_pool_sizes() | {context.threads})}"])
    elif params["publish"] and "part" not in params:
        context.summarise("Toy [bold]", [{"name": "=[red]x", "value": value}], [f"timed: {sorted(context.timings)}"])


def meet_the_test(label):
    """Sign in where the test can see it, and wait for as long as the test holds this label."""
    if desk := os.environ.get("TOY_DESK"):
        Path(desk, f"began-{label}-{os.getpid()}-{uuid.uuid4().hex}").touch()
        while Path(desk, f"hold-{label}").exists():
            time.sleep(0.02)


def _load(path):
    package = types.ModuleType("toy_plugins")
    for name in [name for name in sys.modules if name.startswith(package.__name__)]:
        del sys.modules[name]
    package.__path__ = [str(path.parent)]
    sys.modules[package.__name__] = package
    return importlib.import_module(f"{package.__name__}.{path.stem}")


def _pool_sizes():
    import numba
    import polars
    import threadpoolctl

    native = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return native | {polars.thread_pool_size(), numba.get_num_threads()}
