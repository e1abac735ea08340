"""pyBKT's forecast of the answers that mastery.py samples, without and with forgetting.

    python benchmarks/mastery_bkt.py TRAIN.csv TEST.csv

Run it in an environment of its own: pyBKT 1.4.3 does not import beside scikit-learn 1.9, and does beside 1.5.
"""

import sys
from importlib import import_module

import numpy as np

_COLUMNS = {"order_id": "order_id", "user_id": "user_id", "skill_name": "skill_id", "correct": "correct"}


def main(train_file: str, test_file: str, sample: int = 3_000) -> None:
    pandas, models = import_module("pandas"), import_module("pyBKT.models")
    train, test = (
        pandas.read_csv(file, dtype={"skill_id": str}).reset_index(names="order_id") for file in (train_file, test_file)
    )
    asked = np.sort(np.random.default_rng(0).choice(len(test), sample, replace=False))
    right = test["correct"].to_numpy()[asked] == 1
    for forgets in (False, True):
        model = models.Model(seed=0, parallel=False)
        model.fit(data=train.copy(), defaults=dict(_COLUMNS), forgets=forgets)
        found = model.predict(data=test.copy()).sort_values("order_id")["correct_predictions"]
        p = found.fillna(train["correct"].mean()).clip(0.01, 0.99).to_numpy()[asked]
        print(f"forgets={forgets}: log loss {-np.log(np.where(right, p, 1 - p)).mean():.4f} on {sample:,} answers")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
