"""Regret in simulation: the untuned default against the paper's policies, each tuned on other seeds in each world."""

from itertools import product
from typing import Any

import numpy as np
from cyclopts import App

from pipeline.bandits import Recipe, World, regrets
from pipeline.bandits.policies import default
from pipeline.bandits.worlds import VARIANCES
from pipeline.compiled import Array
from pipeline.intervals import Wald

app = App()
TUNING_SEED, TEST_SEED = 100, 200
WORLDS = ("independent", "related", "main_effect")
SIZES = ((20, 2, 11, 1000), (57, 4, 6, 1000), (1000, 4, 6, 30))
VARIANCE = (0.1, 0.3, 1.0, 3.0)
GRIDS: dict[str, tuple[str, dict[str, tuple[Any, ...]]]] = {
    "cpt": ("cpt", {"variance": VARIANCE}),
    "u_cpt": ("u_cpt", {"variance": VARIANCE}),
    "kg": ("kg", {"variance": VARIANCE, "predictive": (False, True)}),
    "kg, horizon tuned": ("kg", {"variance": VARIANCE[:3], "predictive": (True,), "horizon": (1, 4, 16)}),
    "a_club": ("a_club", {"alpha": (0.03, 0.1, 0.3, 1.0), "ridge": (0.3, 1.0, 3.0)}),
}


def per_class(recipe: Recipe, world: World, classes: int, seed: int = TEST_SEED) -> Array:
    return np.asarray(regrets(recipe, world, classes, seed).mean(axis=1))


def tuned(label: str, world: World, classes: int, intercept: bool = False) -> Recipe:
    name, grid = GRIDS[label]
    choices = (dict(zip(grid, values, strict=True), intercept=intercept) for values in product(*grid.values()))
    recipes = (Recipe.of(name, params) for params in choices)
    return min(recipes, key=lambda recipe: per_class(recipe, world, classes, TUNING_SEED).mean())


def ratio(ours: Array, theirs: Array) -> str:
    """The ratio of mean regrets on the same classes, with its 95% interval."""
    found = Wald.of_ratio(ours, theirs)
    return f"{found.value:.2f} +- {found.margin():.2f}"


@app.default
def compare(classes: int = 1000, tuning_classes: int = 200) -> None:
    """At 57 students, each tuned paper policy's regret, and the default's as a multiple of it."""
    for name in WORLDS:
        world = World.model_validate({"world": name})
        ours, random = (per_class(Recipe.of(policy), world, classes) for policy in ("default", "random"))
        print(f"{name}: default {ours.mean():.4f}, random {random.mean():.4f}")
        for intercept, label in product((False, True), GRIDS):
            recipe = tuned(label, world, tuning_classes, intercept)
            theirs = per_class(recipe, world, classes)
            print(f"  {label:18} {theirs.mean():.4f}  default is {ratio(ours, theirs)}  {recipe.params}", flush=True)


@app.command
def told(classes: int = 1000) -> None:
    """The default with its priors replaced by the world's true one: what is left to gain by learning the prior."""
    for name in WORLDS:
        world, (slopes, intercept) = World.model_validate({"world": name}), VARIANCES[name]
        default.PRIORS = np.array([[world.concepts * np.array(slopes), intercept]])
        print(f"{name}: {per_class(Recipe.of('default'), world, classes).mean():.4f}")


@app.command
def sizes() -> None:
    """Every policy untuned, at the paper's two sizes and at 1,000 students."""
    for (students, actions, questions, classes), name in product(SIZES, WORLDS):
        world = World.model_validate({"world": name, "students": students, "actions": actions, "questions": questions})
        policies = ("random", "a_club", "cpt", "u_cpt", "kg", "default")
        found = (f"{policy} {per_class(Recipe.of(policy), world, classes).mean():.4f}" for policy in policies)
        print(f"{students} students, {name}: {', '.join(found)}", flush=True)


@app.command
def noise(classes: int = 1000, tuning_classes: int = 200) -> None:
    """U-CPT against CPT, both tuned, as contexts are measured less well."""
    for level in (0, 0.5, 1, 2):
        world = World(world="noisy", noise=level)
        plain, aware = (per_class(tuned(name, world, tuning_classes), world, classes) for name in ("cpt", "u_cpt"))
        ours, random = (per_class(Recipe.of(name), world, classes).mean() for name in ("default", "random"))
        print(
            f"noise {level}: cpt {plain.mean():.4f}, u_cpt {aware.mean():.4f} ({ratio(aware, plain)}), "
            f"default {ours:.4f}, random {random:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    app()
