"""Whether each policy's belief stays finite, positive definite and right over a very long class."""

from time import process_time

import numpy as np
from cyclopts import run
from scipy.special import ndtr

from pipeline.bandits import make_policy, policy_names

TRUTH = np.array([[1.0, -0.5], [-0.3, 0.8]])


def main(updates: int = 100_000, extreme: float = 0.01) -> None:
    """A share `extreme` of the contexts is multiplied by up to 1e12, and half of those get a coin-flip answer."""
    for name in sorted(set(policy_names()) - {"random"}):
        rng, started = np.random.default_rng(0), process_time()
        policy = make_policy(name, actions=2, questions=1, features=2, students=updates)
        for _ in range(updates):
            wild, action = rng.random() < extreme, int(rng.integers(2))
            x = rng.standard_normal(2) * 10 ** (wild * rng.uniform(0, 12))
            chance = 0.5 if wild and rng.random() < 0.5 else ndtr(TRUTH[action] @ x)
            policy.update(x, action, [rng.random() < chance], np.eye(2) / 10)
        state = {key: value for key, value in vars(policy).items() if isinstance(value, np.ndarray)}
        finite = all(np.isfinite(value).all() for value in state.values())
        least = min(np.linalg.eigvalsh(value).min() for key, value in state.items() if key.endswith("covariance"))
        right = np.mean([policy.choose(x) == np.argmax(TRUTH @ x) for x in rng.standard_normal((1000, 2))])
        print(
            f"{name}: finite {finite}, least eigenvalue {least:.1e}, best action chosen {right:.1%}, "
            f"{process_time() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    run(main)
