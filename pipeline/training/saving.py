"""Assembling the saved model: one self-contained folder. docs/predicting.md lists what is in it."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.data.log import RESULTS, load_log
from pipeline.engine.task import SUMMARY, Context
from pipeline.featurize.state import save_state
from pipeline.featurize.tasks import CONSTANTS, STATES, load_blocks
from pipeline.featurize.view import View
from pipeline.files import read_json, write_json
from pipeline.latent.choices import learn_keys
from pipeline.latent.mastery import Mastery
from pipeline.training.fitting import MODEL
from pipeline.training.stacking import AVERAGE, CHOICE, STACK

FORMAT = 1
MANIFEST = "model.json"


def save_model(context: Context) -> None:
    folder = context.out / MODEL
    _share(context.inputs["data"], folder / "data")
    choices = read_json(context.inputs["stack"] / CHOICE)
    manifest = {
        "format": FORMAT,
        "protocol": context.params["protocol"],
        "config": context.params["config"],
        "train_rows": int(load_blocks(context).train.sum()),
        "nodes": [_save_node(context, folder, name) for name in context.params["order"]],
        "targets": {
            target: {"choice": choice, **_save_learners(context, folder, target, choice["name"])}
            for target, choice in choices.items()
        },
    }
    _save_questions(context, folder)
    write_json(folder / MANIFEST, manifest)


def _share(source: Path, target: Path) -> None:
    """Cached files never change, so they are linked where the file system can."""

    def link(old: str, new: str) -> None:
        try:
            os.link(old, new)
        except OSError:
            shutil.copyfile(old, new)

    shutil.copytree(source, target, ignore=shutil.ignore_patterns(SUMMARY, ".*"), copy_function=link)


def _save_node(context: Context, folder: Path, name: str) -> dict[str, Any]:
    source = context.sources[name]
    built = context.inputs[f"features/{name}"]
    state = (
        context.inputs[f"final/{name}"] / STATES / "final"
        if f"final/{name}" in context.inputs
        else built / STATES / "train"
    )
    if state.is_dir():
        _share(state, folder / STATES / name)
    else:
        save_state({}, folder / STATES / name)
    homes = list(dict.fromkeys(path.parent for path in context.sources.values()))
    copy = folder / "features" / str(homes.index(source.parent))
    if not copy.exists():
        for file in source.parent.rglob("[!.]*.py"):
            (copy / file.parent.relative_to(source.parent)).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy / file.relative_to(source.parent))
    return {
        "name": name,
        "settings": context.params["nodes"][name],
        "file": (copy / source.name).relative_to(folder).as_posix(),
        "constants": read_json(built / CONSTANTS),
    }


def _save_learners(context: Context, folder: Path, target: str, chosen: str) -> dict[str, Any]:
    """Copy only the learners that the chosen prediction needs."""
    members: dict[str, dict[str, list[str]]] = {}
    regressors: list[str] = []
    for alias, artifact in context.inputs.items():
        role, *path = alias.split("/")
        if path[:1] != [target]:
            continue
        if role == "fold" and chosen in (STACK, AVERAGE, f"{path[1]}.{path[2]}"):
            members.setdefault(path[1], {}).setdefault(path[2], []).append(alias)
        elif role == "regressor" and chosen == STACK:
            regressors.append(alias)
        else:
            continue
        shutil.copytree(artifact / MODEL, folder / "learners" / alias)
    return {"members": members, "regressors": regressors}


def _save_questions(context: Context, folder: Path) -> None:
    """What scoring needs beside the features: each question's key, and the model behind mastery."""
    log = load_log(context.inputs["data"], RESULTS)
    view = View(log.answers)
    mastery = Mastery.fit(view.student, view.question, view.correct, log.catalog)
    keys = learn_keys(log.answers, log.catalog.size("question")) if "option" in view else np.empty(0, np.int8)
    save_state({"keys": keys, "items": mastery.items.state(), "variances": mastery.variances}, folder / "questions")
