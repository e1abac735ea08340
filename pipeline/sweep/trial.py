"""One trial, as a worker runs it. Workers never touch the study."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean

from pipeline.engine.executors import Inline
from pipeline.engine.graph import Graph
from pipeline.engine.hashing import digest
from pipeline.engine.job import Outcome
from pipeline.engine.runner import Runner
from pipeline.errors import UserError
from pipeline.planning.plan import Workspace
from pipeline.sweep.subject import OBJECTIVE, Point, Subject, fold_of, foundations, loss_of, trial_graph


@dataclass(frozen=True)
class Request:
    """`rival` has the best trial's loss for each fold task. `foundations` is the digest that the study rests on."""

    subject: Subject
    point: Point
    rival: Mapping[str, float]
    foundations: str
    threads: int


@dataclass
class Result:
    """`loss` is None for a pruned trial. `steps` is the mean of the fold tasks' losses so far, after each fold."""

    loss: float | None = None
    fold_losses: dict[str, float] = field(default_factory=dict)
    steps: list[float] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)


def run_trial(request: Request) -> Result | None:
    """Build and score a point. None means that the data or code is no longer what the study began with."""
    subject = replace(request.subject, overrides=(*request.subject.overrides, f"threads={request.threads}"))
    workspace = Workspace(subject.path)
    if digest(foundations(workspace, subject.plan(workspace, {})[0])) != request.foundations:
        return None
    graph = trial_graph(subject.plan(workspace, request.point)[0])
    workspace.memo.save()
    with replace(workspace.store, scratch=True).lease() as lease:
        return score(graph, Runner(graph, lease, workspace.memo, lambda: Inline(request.threads)), request.rival)


def score(graph: Graph, outcomes: Iterable[Outcome], rival: Mapping[str, float]) -> Result:
    """Follow `outcomes`, which come in the graph's order, and stop after the first fold that leaves them behind."""
    closing = list({fold_of(name): name for name in graph.tasks if fold_of(name) is not None}.values())
    result = Result()
    for outcome in outcomes:
        name, loss = outcome.task.name, loss_of(outcome)
        result.keys.append(outcome.artifact.key)
        if name == OBJECTIVE:
            if loss is None or not math.isfinite(loss):
                raise UserError(f"'{OBJECTIVE}' gave no finite loss on the tune rows.")
            result.loss = loss
        elif loss is not None and fold_of(name) is not None:
            result.fold_losses[name] = loss
        if name in closing and result.fold_losses:
            result.steps.append(fmean(result.fold_losses.values()))
            if name != closing[-1] and is_behind(result.fold_losses, rival):
                break
    return result


def is_behind(losses: Mapping[str, float], rival: Mapping[str, float]) -> bool:
    """Whether every learner that the trial changed is worse than the rival's on the same folds.

    Tasks are named `stage/target/learner/fold`. One better learner is enough to go on, since the stack can lean on it.
    """
    if not losses.keys() <= rival.keys():
        return False
    gaps: dict[str, float] = defaultdict(float)
    for name, loss in losses.items():
        if loss != rival[name]:
            gaps[name.split("/")[-2]] += loss - rival[name]
    return bool(gaps) and not any(gap < 0 for gap in gaps.values())
