"""The whole method on a log in memory: the same functions that the stages call, in order, with no cache."""

import shutil
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import polars as pl

from pipeline.config.project import Project, Stage
from pipeline.data.log import Log
from pipeline.data.rows import RowReader
from pipeline.data.split import HOLDOUT, SplitSettings
from pipeline.engine.resources import SideBySide
from pipeline.errors import UserError
from pipeline.featurize.audit import audit
from pipeline.featurize.blocks import ON_TRAIN, Blocks, block_settings
from pipeline.featurize.crossfit import Crossfit, fit_states
from pipeline.featurize.family import Layout, State
from pipeline.featurize.stage import CommonArguments, FeatureStage, label_free, with_upstream
from pipeline.stages._family import check_stage, feature_stages, files_of, kind_of, settings_of
from pipeline.stages._tiers import check_tier, metas_of, needed, resolved_config
from pipeline.stages.stack import check_stack
from pipeline.training.baselines import predict_baselines
from pipeline.training.dataset import Dataset, list_rows
from pipeline.training.ensemble import STACK, Ensemble, model_name
from pipeline.training.evaluation import Tiers, describe_split, evaluate
from pipeline.training.examples import Target
from pipeline.training.fitting import Learner
from pipeline.training.learners import libraries_of
from pipeline.training.model import TrainedModel, columns_read
from pipeline.training.stacking import Stack, each_model
from pipeline.training.tiers import Trained, fit_fold, join_folds, rank_features, top_features


def train_model(project: Project, log: Log, reader: RowReader, split: pl.DataFrame, threads: int) -> TrainedModel:
    """Train what the project's stages describe. `split` is from `split_log`, and need not hold any rows out."""
    _check(project, log)
    settings: SplitSettings = project.stages["split"].params
    blocks = Blocks.of(split, block_settings(settings, project.protocol))
    common = CommonArguments(log.catalog, project.protocol, int(blocks.train.sum()))
    stages, tables, fixed = _features(project, log, blocks, common)
    dataset = Dataset(list_rows(log, split, blocks, settings.folds), log.catalog.size("option"), tables)
    dataset.refuse_clashes(stages)
    tiers, ensembles = dict[Target, Tiers](), dict[Target, Ensemble]()
    for target in metas_of(project)[0].params.offsets:
        tiers[target], ensembles[target] = _Trainer(project, dataset, target, threads).tiers()
    evaluation = None
    if len(held := np.flatnonzero(blocks.sampled & (blocks.role == HOLDOUT))):
        baselines = predict_baselines(log, blocks.train, held, project.protocol)
        evaluation = evaluate(log, tiers, baselines, describe_split(settings, project.protocol)).abridged()
    states = fit_states(stages, blocks.for_the_model(log.answers), common, fixed)
    columns = columns_read(ensembles, dataset)
    about = (project.protocol, resolved_config(project), common.train_rows)
    return TrainedModel(*about, log.answers, reader, stages, states, ensembles, columns, evaluation)


def _check(project: Project, log: Log) -> None:
    if STACK not in project.stages:
        raise UserError("This config trains no model: it has no stage of kind `stack`.")
    check_stack(project.stages[STACK], project)
    layout = Layout.of(log, project.protocol)
    for stage in feature_stages(project):
        check_stage(stage, project, layout)
    for stage in (*project.of_kind("select"), *metas_of(project)):
        check_tier(stage, project, layout.columns)


def _features(
    project: Project, log: Log, blocks: Blocks, common: CommonArguments
) -> tuple[list[FeatureStage], dict[str, pl.LazyFrame], dict[str, State]]:
    """The stages, their cross-fitted columns, and the states of those that are fitted only once."""
    stages, tables, kept = list[FeatureStage](), dict[str, pl.LazyFrame](), dict[tuple[str, str], State]()

    def keeper(stage: str) -> Callable[[str, State], None]:
        return lambda name, state: kept.update({(stage, name): state})

    for planned in feature_stages(project):
        file = kind_of(planned, project).file
        stages.append(stage := _detached(planned, file.path, files_of(planned, project)))
        chain = with_upstream([stage.name], stages)
        crossfit = Crossfit(chain, log.answers, blocks, common, lambda *key: kept.get(key), keeper(stage.name))
        if not file.builtin:
            audit(crossfit)
        crossfit.calibrate()
        tables[stage.name] = crossfit.columns().lazy()
    return stages, tables, {each.name: kept[each.name, ON_TRAIN] for each in stages if label_free(each, stages)}


def _detached(planned: Stage[Any], path: Path, files: Mapping[str, Path]) -> FeatureStage:
    """The stage, with its own copies of the data files. The user may edit theirs before the model is used or saved."""
    if not files:
        return FeatureStage.load(planned.name, settings_of(planned), path, {})
    folder = mkdtemp()
    copies = {name: Path(shutil.copy(file, mkdtemp(dir=folder))) for name, file in files.items()}
    stage = FeatureStage.load(planned.name, settings_of(planned), path, copies)
    weakref.finalize(stage.family, shutil.rmtree, folder, ignore_errors=True)
    return stage


@dataclass(frozen=True)
class _Trainer:
    project: Project
    dataset: Dataset
    target: Target
    threads: int

    def tiers(self) -> tuple[Tiers, Ensemble]:
        project, dataset, target = self.project, self.dataset, self.target
        rankers = {
            stage.name: self._rank(stage) for stage in project.of_kind("select") if target in stage.params.targets
        }
        folds = {stage.name: self._fit(stage, rankers) for stage in metas_of(project)}
        members = each_model(folds, lambda each: join_folds(dataset, target, [fold.logits for fold in each]))
        regressors = {
            name: Stack(dataset, target, members, {}).fit_regressor(self._learner(model))
            for name, model in project.stages[STACK].params.models.items()
        }
        stack = Stack(dataset, target, members, {name: each.logits for name, each in regressors.items()})
        choice = stack.choose(metas_of(project)[0].params.offsets[target])
        ranked = {
            model_name(stage, name): each.logits["holdout"]
            for stage, models in rankers.items()
            for name, each in models.items()
        }
        fitted = each_model(folds, lambda each: [fold.fitted for fold in each])
        served = Ensemble.serving(choice, fitted, {name: each.fitted for name, each in regressors.items()})
        return Tiers(ranked, stack, choice), served

    def _learner(self, model: dict[str, Any], fold: int = 0) -> Learner:
        return Learner(model, self.project.stages["split"].params.seed + fold, self.threads)

    def _each(self, stage: Stage[Any], folds: int, fit: Callable[[Learner, int], Trained]) -> dict[str, list[Trained]]:
        """Fit each of the stage's models on each fold, side by side where `run` would."""
        models = stage.params.models
        if not (libraries := libraries_of(models.values(), len(models) * folds)):
            return {name: [fit(self._learner(each, k), k) for k in range(folds)] for name, each in models.items()}
        with closing(SideBySide(self.threads)) as beside:
            learner = replace(self, threads=beside.threads)._learner
            started = {
                name: [beside.submit(libraries, partial(fit, learner(each, k), k)) for k in range(folds)]
                for name, each in models.items()
            }
            return {name: [future.result() for future in futures] for name, futures in started.items()}

    def _rank(self, stage: Stage[Any]) -> dict[str, Trained]:
        offset, rows = stage.params.offsets[self.target], stage.params.rows_for(self.target)
        ranked = self._each(
            stage, 1, lambda learner, _: rank_features(self.dataset, self.target, learner, offset, rows)
        )
        return {name: only for name, (only,) in ranked.items()}

    def _fit(self, stage: Stage[Any], rankers: dict[str, dict[str, Trained]]) -> dict[str, list[Trained]]:
        offset, rows = stage.params.offsets[self.target], stage.params.rows_for(self.target)
        folds = self.project.stages["split"].params.folds
        selections = [
            top_features((each.fitted for each in rankers[select.name].values()), select.params.top)
            for select in needed(stage, self.project, "select")
        ]

        def fit(learner: Learner, fold: int) -> Trained:
            return fit_fold(self.dataset, self.target, learner, offset, selections, fold if folds > 1 else None, rows)

        return self._each(stage, folds, fit)
