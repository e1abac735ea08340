"""Every policy as a plain NumPy loop over one class, straight from the formulas. Tests use it as the reference."""

import numpy as np
from scipy.special import expit, log_ndtr, ndtr, softmax

from pipeline.bandits import Trial
from pipeline.bandits.policies.default import PRIORS
from pipeline.compiled import Array


def mills(z: float) -> float:
    return float(np.exp(-z * z / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi))


def absorb(mean: Array, covariance: Array, x: Array, sign: float) -> tuple[Array, Array]:
    link = covariance @ x
    spread = np.sqrt(1 + x @ link)
    z = sign * (mean @ x) / spread
    slope = mills(z)
    return mean + sign * slope * link / spread, covariance - slope * (z + slope) * np.outer(link, link) / spread**2


class Random:
    def __init__(self, actions: int, questions: int, features: int, rng: np.random.Generator) -> None:
        self.actions, self.questions, self.rng = range(actions), range(questions), rng
        self.mean = np.zeros((actions, questions, features))
        self.covariance = np.tile(np.eye(features), (actions, questions, 1, 1))
        self.past: list[tuple[Array, int, Array]] = []

    def scores(self, x: Array, noise: Array, left: float) -> Array:
        return np.array([np.mean([self.value(x, noise, a, q, left) for q in self.questions]) for a in self.actions])

    def learn(self, x: Array, noise: Array, action: int, signs: Array) -> None:
        self.past.append((x, action, signs))
        for q in np.flatnonzero(signs):
            self.mean[action, q], self.covariance[action, q] = self.refit(x, noise, action, int(q), signs[q])

    def value(self, x: Array, noise: Array, a: int, q: int, left: float) -> float:
        return 0.0

    def refit(self, x: Array, noise: Array, a: int, q: int, sign: float) -> tuple[Array, Array]:
        return self.mean[a, q], self.covariance[a, q]


class Cpt(Random):
    def draw(self, a: int, q: int) -> Array:
        root = np.linalg.cholesky(self.covariance[a, q])
        return np.asarray(self.mean[a, q] + root @ self.rng.standard_normal(len(root)))

    def value(self, x: Array, noise: Array, a: int, q: int, left: float) -> float:
        return float(ndtr(x @ self.draw(a, q)))

    def refit(self, x: Array, noise: Array, a: int, q: int, sign: float) -> tuple[Array, Array]:
        return absorb(self.mean[a, q], self.covariance[a, q], x, sign)


class Kg(Cpt):
    def value(self, x: Array, noise: Array, a: int, q: int, left: float) -> float:
        chances = ndtr(self.mean[:, q] @ x)
        rival = max(chances[other] for other in self.actions if other != a)
        right, wrong = (max(rival, ndtr(x @ self.refit(x, noise, a, q, sign)[0])) for sign in (1, -1))
        return float(chances[a] + left * (chances[a] * right + (1 - chances[a]) * wrong - chances.max()))


class UCpt(Cpt):
    def value(self, x: Array, noise: Array, a: int, q: int, left: float) -> float:
        w = self.draw(a, q)
        return float(ndtr(x @ w / np.sqrt(1 + w @ noise @ w)))

    def refit(self, x: Array, noise: Array, a: int, q: int, sign: float) -> tuple[Array, Array]:
        precision, w = np.linalg.inv(self.covariance[a, q]), self.mean[a, q]
        for _ in range(200):
            dot, pull = x @ w, noise @ w
            r = np.sqrt(1 + w @ pull)
            rise, z = x / r - dot * pull / r**3, sign * dot / r
            slope = mills(z)
            hessian = precision + slope * (z + slope) * np.outer(rise, rise)
            step = np.linalg.solve(hessian, precision @ (w - self.mean[a, q]) - sign * slope * rise)
            w = w - step
            if np.abs(step).max() < 1e-7:
                break
        bend = 3 * dot * np.outer(pull, pull) / r**5 - (np.outer(x, pull) + np.outer(pull, x) + dot * noise) / r**3
        return w, np.linalg.inv(hessian - sign * slope * bend)


class AClub(Random):
    def value(self, x: Array, noise: Array, a: int, q: int, left: float) -> float:
        return float(expit(x @ self.mean[a, q] + np.sqrt(x @ self.covariance[a, q] @ x)))

    def refit(self, x: Array, noise: Array, a: int, q: int, sign: float) -> tuple[Array, Array]:
        rows = np.array([signs[q] * context for context, action, signs in self.past if action == a and signs[q]])
        w = self.mean[a, q]
        for _ in range(50):
            wrong = expit(-rows @ w)
            fisher = np.eye(len(w)) + (rows.T * wrong * (1 - wrong)) @ rows
            step = np.linalg.solve(fisher, w - wrong @ rows)
            w = w - step
            if np.abs(step).max() < 1e-7:
                break
        return w, np.linalg.inv(fisher)


class Default(Random):
    """One dense Gaussian over the weights of every (action, question) pair, for each prior."""

    def __init__(self, actions: int, questions: int, features: int, rng: np.random.Generator) -> None:
        super().__init__(actions, questions, features, rng)
        same = [
            np.kron(a, q)
            for a in (np.ones((actions,) * 2), np.eye(actions))
            for q in (np.ones((questions,) * 2), np.eye(questions))
        ]
        self.beliefs = []
        for slopes, intercepts in PRIORS:
            parts = (
                np.diag([slope / features] * features + [one]) for slope, one in zip(slopes, intercepts, strict=True)
            )
            covariance = np.sum([np.kron(tied, part) for tied, part in zip(same, parts, strict=True)], axis=0)
            self.beliefs.append((np.zeros(len(covariance)), covariance))
        self.evidence = np.zeros(len(PRIORS))

    def design(self, x: Array) -> Array:
        """The row of each action and question."""
        pairs = len(self.actions) * len(self.questions)
        return np.kron(np.eye(pairs), [*x, 1]).reshape(len(self.actions), len(self.questions), -1)

    def scores(self, x: Array, noise: Array, left: float) -> Array:
        design, credit, variance = self.design(x), 0.0, 0.0
        pooled = design.mean(axis=1)
        for weight, (mean, covariance) in zip(softmax(self.evidence), self.beliefs, strict=True):
            credit += weight * ndtr(design @ mean / np.sqrt(1 + (design @ covariance * design).sum(axis=2))).mean(
                axis=1
            )
            variance += weight * (pooled @ covariance * pooled).sum(axis=1)
        return np.asarray(credit + 0.28 * np.sqrt(np.log1p(left / (len(self.past) + len(self.actions))) * variance))

    def learn(self, x: Array, noise: Array, action: int, signs: Array) -> None:
        self.past.append((x, action, signs))
        for row, sign in zip(self.design(x)[action][signs != 0], signs[signs != 0], strict=True):
            for at, (mean, covariance) in enumerate(self.beliefs):
                chance = ndtr(sign * (mean @ row) / np.sqrt(1 + row @ covariance @ row))
                self.evidence[at] += np.log(chance + 1e-3)
                trust, (new_mean, new_covariance) = chance / (chance + 1e-3), absorb(mean, covariance, row, sign)
                mean += trust * (new_mean - mean)
                covariance += trust * (new_covariance - covariance)


POLICIES = {"random": Random, "a_club": AClub, "cpt": Cpt, "u_cpt": UCpt, "kg": Kg, "default": Default}


def replay_once(name: str, trial: Trial, order: Array, rng: np.random.Generator) -> tuple[float, int]:
    """The total credit and the number of matched students in one order."""
    problem, reward, credit, matched = trial.problem, trial.reward, 0.0, 0
    policy = POLICIES[name](problem.actions, problem.questions, problem.features, rng)
    for turn, at in enumerate(order):
        x, noise = trial.contexts.mean[at], trial.contexts.covariance[at]
        scores = policy.scores(x, noise, (len(trial) - turn - 1) / problem.actions)
        if rng.choice(np.flatnonzero(scores >= scores.max() - 1e-10)) == trial.action[at]:
            credit, matched = credit + reward[at], matched + 1
            policy.learn(x, noise, trial.action[at], np.nan_to_num(2 * trial.answers[at] - 1))
    return credit, matched
