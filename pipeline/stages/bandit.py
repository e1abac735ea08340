"""Evaluate policies on a log, real or simulated. Each policy is its own cached task."""

from typing import Any

from pydantic import Field

from pipeline.bandits.evaluation import EvaluationSettings, conclude, evaluate
from pipeline.bandits.policies import Recipe, policy_module, policy_names
from pipeline.bandits.tables import summary_rows
from pipeline.bandits.trial import Trial
from pipeline.bandits.worlds import regrets
from pipeline.config.params import ByName
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import UserError
from pipeline.files import read_json, write_json
from pipeline.intervals import Wald
from pipeline.stages import bandit_simulation

_LOG_KINDS = ("bandit_log", "bandit_simulation")
_RESULT = "result.json"


class Params(EvaluationSettings):
    """`needs` names the `bandit_log` or `bandit_simulation` stage, unless there is only one."""

    policies: ByName = Field(default_factory=lambda: {name: dict[str, Any]() for name in policy_names()}, min_length=1)
    """A list of names, or each name with its parameters. The default is every policy."""


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    logs = stage.needs or [each.name for kind in _LOG_KINDS for each in project.of_kind(kind)]
    if len(logs) != 1 or project.stages[logs[0]].kind not in _LOG_KINDS:
        raise stage.error("`needs` must name one stage, of kind `bandit_log` or `bandit_simulation`.", "needs")
    settings, inputs = stage.params.model_dump(mode="json", exclude={"policies"}), {"log": logs[0]}
    tasks, recipe = {}, Recipe.for_real_data if project.stages[logs[0]].kind == "bandit_log" else Recipe.of
    for name, given in stage.params.policies.items():
        try:
            params = {
                "policy": name,
                "params": recipe(name, given).params.model_dump(mode="json"),
                "settings": settings,
            }
        except UserError as error:
            raise stage.error(str(error), "policies", name) from None
        tasks[name] = Task(f"{stage.name}/{name}", entry(score), params, inputs, modules=[policy_module(name)])
    stem = "bandit" if len(project.of_kind(stage.kind)) == 1 else stage.name
    publish = {f"bandit.{suffix}": f"{stem}.{suffix}" for suffix in ("json", "html")}
    params = {"policies": [name for name in policy_names() if name in tasks], "settings": settings}
    scored = {f"policy {name}": task.name for name, task in tasks.items()}
    return [*tasks.values(), Task(stage.name, entry(report), params, inputs | scored, publish=publish)]


def score(context: Context) -> None:
    log, recipe = context.inputs["log"], Recipe.of(context.params["policy"], context.params["params"])
    result = {"params": context.params["params"]} | evaluate(
        Trial.load(log), recipe, EvaluationSettings(**context.params["settings"])
    )
    if world := _world(context):
        result["regret"] = Wald.of_mean(regrets(recipe, world, world.class_count, world.seed).mean(axis=1)).as_json()
    write_json(context.out / _RESULT, result)


def report(context: Context) -> None:
    from pipeline.bandits.page import write_report

    log = context.inputs["log"]
    policies = {name: read_json(context.inputs[f"policy {name}"] / _RESULT) for name in context.params["policies"]}
    regret = {name: each.pop("regret", None) for name, each in policies.items()}
    result = conclude(
        Trial.load(log), policies, EvaluationSettings(**context.params["settings"]), read_json(log / "notes.json")
    )
    if world := _world(context):
        result |= {"simulated": True, "world": world.world, "classes": world.class_count, "regret_intervals": regret}
        result["regret"] = {name: estimate["value"] for name, estimate in regret.items()}
    write_json(context.out / "bandit.json", result)
    write_report(context.out / "bandit.html", result)
    title = (
        f"Learning actions{' (simulated)' if world else ''}{'' if result['biased'] else ': doubly robust estimates'}"
    )
    context.summarise(title, summary_rows(result), [*result["notes"], result["verdict"]])


def _world(context: Context) -> bandit_simulation.Params | None:
    path = context.inputs["log"] / bandit_simulation.WORLD
    return bandit_simulation.Params.model_validate(read_json(path)) if path.exists() else None
