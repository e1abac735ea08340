"""CPU seconds to replay a simulated 57-student log, against a plain NumPy loop scaled up from fewer shuffles."""

from time import process_time

import numpy as np
from cyclopts import run

from benchmarks.bandits_plain import POLICIES, replay_once
from pipeline.bandits import Recipe, World, replay
from pipeline.bandits.replays import shuffled_totals


def main(shuffles: int = 2000, plain_shuffles: int = 40) -> None:
    rng, world = np.random.default_rng(0), World()
    trial = world.log(world.weights(rng), rng)
    once, seconds = np.ones((1, len(trial)), int), {}
    for name in POLICIES:
        recipe = Recipe.of(name)
        shuffled_totals(trial, recipe, once, 1, rng)
        marks = [process_time()]
        shuffled_totals(trial, recipe, once, shuffles, rng)
        marks.append(process_time())
        replay(trial, recipe, shuffles)
        marks.append(process_time())
        for _ in range(plain_shuffles):
            replay_once(name, trial, rng.permutation(len(trial)), rng)
        seconds[name] = np.diff([*marks, process_time()]) * [1, 1, shuffles / plain_shuffles]
    print("policy, shuffles alone, with intervals, plain loop, plain / shuffles alone")
    for name, (alone, whole, plain) in (seconds | {"all": np.sum(list(seconds.values()), axis=0)}).items():
        print(f"{name}, {alone:.2f}, {whole:.2f}, {plain:.1f}, {plain / alone:.0f}x")


if __name__ == "__main__":
    run(main)
