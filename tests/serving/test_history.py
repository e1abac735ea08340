import pickle

import polars as pl
import pytest

from pipeline.errors import UserError


@pytest.mark.parametrize(("minute", "late"), [(-1, 6), (2, 4), (5, 1), (6, 0), (None, 0)])
def test_history_that_a_forecast_cannot_use_is_pointed_out(model, world, minute, late):
    history = pl.concat([world.history("a", [1] * 6), world.history("not asked", [1] * 9)])
    time = None if minute is None else history["timestamp"][0] + 60 * minute
    rows = {"user_id": ["a"], "item_id": [4], "timestamp": [time]}
    read, predicted = model.trained.score(rows, history)
    assert [note.rpartition(" ")[2] for note in read.warnings if "not used" in note] == [f"{late}."] * bool(late)
    used = history.filter(user_id="a").head(6 - late)
    assert predicted.equals(model.trained.score(rows, used if len(used) else None)[1])


def test_pickling_names_the_way_to_store_a_model(model):
    with pytest.raises(UserError, match=r"model\.save"):
        pickle.dumps(model)
