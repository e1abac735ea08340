"""A model as one self-contained folder. docs/predicting.md lists what is in it."""

import re
import shutil
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import polars as pl

from pipeline import features
from pipeline.data.log import ANSWERS, save_log
from pipeline.data.rows import RowReader
from pipeline.errors import UserError
from pipeline.featurize.stage import FeatureStage
from pipeline.featurize.state import load_state, save_state
from pipeline.files import read_json, write_json
from pipeline.training.ensemble import Choice, Ensemble
from pipeline.training.evaluation import METRICS, Evaluation
from pipeline.training.fitting import Fitted, write_files
from pipeline.training.model import TrainedModel
from pipeline.training.stacking import each_model

FORMAT = 2
MANIFEST = "model.json"


def save_model(model: TrainedModel, folder: Path) -> None:
    """Fill a new or empty folder."""
    (folder / "data").mkdir(parents=True)
    save_log(model.log, folder / "data")
    model.reader.save(folder / "data")
    for stage in model.stages:
        save_state(model.states[stage.name], folder / "states" / stage.name)
    if model.evaluation:
        model.evaluation.save(folder)
    manifest = {
        "format": FORMAT,
        "chalkboost": version("chalkboost"),
        "protocol": model.protocol,
        "config": model.config,
        "train_rows": model.train_rows,
        "stages": _save_stages(model.stages, folder),
        "columns": model.columns,
        "targets": {
            target: _save_ensemble(each, target, folder / "learners") for target, each in model.ensembles.items()
        },
    }
    write_json(folder / MANIFEST, manifest)


def _save_stages(stages: Sequence[FeatureStage], folder: Path) -> list[dict[str, Any]]:
    """Copy each folder that a feature file came from, and the data files that it reads."""
    homes, saved = {stage.family.path.parent: stage.family.folder for stage in stages}, []
    for number, code in enumerate(homes.values()):
        write_files(code, folder / "features" / str(number))
    for stage in stages:
        home, files = stage.family.path.parent, {}
        copy = Path("features", str(list(homes).index(home)))
        for number, (name, path) in enumerate(stage.family.files.items()):
            beside = not Path(name).is_absolute() and ".." not in Path(name).parts
            files[name] = (copy / (name if beside else f"_files/{stage.name}/{number}/{path.name}")).as_posix()
            (folder / files[name]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / files[name])
        places = {"file": (copy / stage.family.path.name).as_posix(), "files": files}
        saved.append({"name": stage.name, "settings": stage.settings, "constants": stage.constants, **places})
    return saved


def _save_ensemble(ensemble: Ensemble, target: str, folder: Path) -> dict[str, Any]:
    def saved(fitted: Fitted, *path: object) -> str:
        fitted.save(folder / (name := "/".join(map(str, path))))
        return name

    members = {
        stage: {
            name: [saved(fold, "fold", target, stage, name, number) for number, fold in enumerate(folds)]
            for name, folds in models.items()
        }
        for stage, models in ensemble.members.items()
    }
    regressors = {name: saved(each, "regressor", target, name) for name, each in ensemble.regressors.items()}
    return {"choice": asdict(ensemble.choice), "members": members, "regressors": regressors}


def load_model(folder: Path, threads: int) -> TrainedModel:
    """This runs the feature files inside `folder`, so load only models that you trust."""
    try:
        return _load(folder, read_json(folder / MANIFEST), threads)
    except (OSError, ValueError, EOFError, KeyError, pl.exceptions.PolarsError) as error:
        raise UserError(f"The model in {folder} is damaged ({error}). `chalkboost run` rebuilds it.") from error


def _load(folder: Path, manifest: dict[str, Any], threads: int) -> TrainedModel:
    if manifest["format"] > FORMAT:
        made_by = f", from chalkboost {manifest['chalkboost']}" if "chalkboost" in manifest else ""
        raise UserError(f"The model in {folder} has format {manifest['format']}{made_by}. Upgrade chalkboost.")
    stages = _load_stages(folder, manifest := _from_format_1(manifest) if manifest["format"] == 1 else manifest)
    return TrainedModel(
        manifest["protocol"],
        manifest["config"],
        manifest["train_rows"],
        pl.read_parquet(folder / "data" / ANSWERS, glob=False).rechunk(),
        RowReader.load(folder / "data"),
        stages,
        {stage.name: load_state(folder / "states" / stage.name) for stage in stages},
        {target: _load_ensemble(spec, folder / "learners", threads) for target, spec in manifest["targets"].items()},
        manifest["columns"],
        Evaluation.load(folder) if (folder / METRICS).exists() else None,
    )


def _load_stages(folder: Path, manifest: Mapping[str, Any]) -> list[FeatureStage]:
    """Code that must be migrated, or that reads files while it scores, runs from a private copy.

    The model's folder may be replaced by a newer one at any time.
    """
    if private := manifest["format"] == 1 or any(spec["files"] for spec in manifest["stages"]):
        original, folder = folder, Path(mkdtemp())
        shutil.copytree(original / "features", folder / "features", copy_function=shutil.copyfile)
    for path in folder.rglob("*.py") if manifest["format"] == 1 else ():
        path.write_bytes(_with_public_imports(path.read_bytes()))
    stages = []
    for spec in manifest["stages"]:
        files = {name: folder / path for name, path in spec["files"].items()}
        stage = FeatureStage.load(spec["name"], spec["settings"], folder / spec["file"], files)
        stages.append(replace(stage, constants=spec["constants"]))
    if private:
        weakref.finalize(stages[0], shutil.rmtree, folder, ignore_errors=True)
    return stages


def _load_ensemble(spec: Mapping[str, Any], folder: Path, threads: int) -> Ensemble:
    members = each_model(spec["members"], lambda folds: [Fitted.load(folder / path, threads) for path in folds])
    regressors = {name: Fitted.load(folder / path, threads) for name, path in spec["regressors"].items()}
    ensemble = Ensemble(Choice(**spec["choice"]), members, regressors)
    for fitted in (*ensemble.folds, *regressors.values()):
        _ = fitted.predictor  # A damaged learner or a missing extra shows now, and not at the first prediction.
    return ensemble


def _from_format_1(manifest: Mapping[str, Any]) -> dict[str, Any]:
    targets = {
        target: spec | {"regressors": {Path(path).name: path for path in spec["regressors"]}}
        for target, spec in manifest["targets"].items()
    }
    stages = [spec | {"files": {}} for spec in manifest["nodes"]]
    return {**manifest, "stages": stages, "columns": None, "targets": targets}


def _with_public_imports(code: bytes) -> bytes:
    """Feature files of format 1 imported from internal modules what `pipeline.features` now holds."""

    def moved(line: re.Match[bytes]) -> bytes:
        names = {name.strip() for name in line[1].decode().split(",")} - {"refuse_undated"}
        public = line[1].replace(b"refuse_undated", b"refuse_keys as refuse_undated")
        return b"from pipeline.features import " + public if names <= set(features.__all__) else line[0]

    return re.sub(rb"(?m)^from pipeline\.(?!latent)[\w.]+ import ([\w, ]+)(?=\r?$)", moved, code)
