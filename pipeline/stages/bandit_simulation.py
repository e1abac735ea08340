"""A simulated class with known truth: a uniformly random log, and the world in which regret is measured."""

import numpy as np
from pydantic import Field

from pipeline.bandits.worlds import World
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.files import write_json

WORLD = "world.json"


class Params(World):
    classes: int | None = Field(None, ge=2, le=100_000)
    """How many classes regret is averaged over. By default about 20,000 students' worth, from 10 to 500."""
    seed: int = Field(0, ge=0)

    @property
    def class_count(self) -> int:
        return self.classes or min(max(20_000 // self.students, 10), 500)


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    if stage.params.students < 2 * stage.params.actions:
        raise stage.error("There must be at least two students for each action.", "students")
    return [Task(stage.name, entry(simulate), stage.params.model_dump(mode="json"))]


def simulate(context: Context) -> None:
    world = Params.model_validate(context.params)
    rng = np.random.default_rng(world.seed)
    world.log(world.weights(rng), rng).save(context.out)
    write_json(context.out / WORLD, context.params)
    note = f"The class is simulated, in the {world.world} world. The bandit paper's own data is not public."
    write_json(context.out / "notes.json", [note])
