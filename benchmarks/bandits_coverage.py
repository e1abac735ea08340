"""How often the offline 95% intervals hold the simulator's true value. Every log is drawn from a new truth."""

from collections import defaultdict

import numpy as np
from cyclopts import run

from pipeline.bandits import Recipe, World, replay, weighting
from pipeline.bandits.estimates import Outcome
from pipeline.bandits.worlds import SimulatedClass
from pipeline.compiled import Array

FRESH_CLASSES = 300


def true_replay_gain(recipe: Recipe, world: World, simulated: SimulatedClass, rng: np.random.Generator) -> float:
    """The expected gain over random of a policy that is taught by one in `actions` of the students it meets."""
    policy = recipe.build(world.problem, FRESH_CLASSES, rng)
    contexts, runs, gain = policy.prepare(simulated.contexts), np.arange(FRESH_CLASSES), 0.0
    for turn in range(world.students):
        rows = runs * world.students + turn
        actions = policy.pick(runs, contexts[rows], (world.students - turn - 1) / world.actions)
        gain += (simulated.credit[rows, actions] - simulated.credit[rows].mean(axis=1)).mean() / world.students
        kept = rng.random(FRESH_CLASSES) < 1 / world.actions
        policy.learn(runs[kept], contexts[rows[kept]], actions[kept], simulated.answers[rows, actions][kept])
    return gain


def check_log(recipe: Recipe, world: World, seed: int, replays: bool) -> dict[str, Array]:
    """For each method: whether credit is covered, whether gain is, whether a gain is claimed, and the gain's error."""
    rng = np.random.default_rng([seed, 0])
    weights = world.weights(rng)
    fresh = world.model_copy(update={"students": FRESH_CLASSES * world.students}).enrol(weights, rng)
    logged = world.enrol(weights, np.random.default_rng([seed, 1])).credit
    trial = world.log(weights, np.random.default_rng([seed, 1]))

    def judge(outcome: Outcome, gain: float) -> Array:
        (low, high), (least, most) = outcome.credit.interval(), outcome.gain.interval()
        covered = low <= fresh.credit.mean() + gain <= high, least <= gain <= most
        return np.array([*covered, least > 0, outcome.gain.value - gain])

    chances = weighting.forward_chances(trial, recipe, seed)
    found, gain = weighting.weigh(trial, chances, seed), (chances * logged).sum(axis=1).mean() - logged.mean()
    checks = {"inverse propensity": judge(found.ips, gain), "doubly robust": judge(found.doubly_robust, gain)}
    if replays and not trial.why_not_uniform():
        checks["replay"] = judge(replay(trial, recipe, seed=seed), true_replay_gain(recipe, world, fresh, rng))
    return checks


def main(policy: str = "default", logs: int = 400, replays: int = 100, students: int = 57) -> None:
    """Evaluate `policy` on `logs` simulated logs in each world, and replay the first `replays` of them."""
    print("world, method, logs, credit covered, gain covered, gain claimed, bias of the gain")
    for name in ("related", "no_effect"):
        world, results = World.model_validate({"world": name, "students": students}), defaultdict(list)
        for seed in range(logs):
            for method, row in check_log(Recipe.of(policy), world, seed, seed < replays).items():
                results[method].append(row)
        for method, rows in results.items():
            credit, gain, claimed, bias = np.mean(rows, axis=0)
            print(f"{name}, {method}, {len(rows)}, {credit:.1%}, {gain:.1%}, {claimed:.1%}, {bias:+.4f}", flush=True)


if __name__ == "__main__":
    run(main)
