from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from pipeline.pages.charts import Series, bars, heat_map, plot

MARKUP = '<b a="{{ 7 * 7 }}">&'


def words(markup):
    return [text.strip() for text in ElementTree.fromstring(markup.strip()).itertext()]


def test_points_lie_on_the_ticks_that_name_their_values(tmp_path):
    drawn = plot([Series("a", [0, 10, 20], [0.2, np.nan, 0.6], style="points", colour="#ff0000")], y_span=(0, 1))
    at = {text: (x, y - 4) for x, y, text, _ in reversed(drawn.texts)}
    assert len(drawn.dots) == 2 + 1
    assert drawn.dots[1][0] == pytest.approx((at["20"][0], at["0.6"][1]))
    assert at["0.6"][1] < at["0.2"][1]
    drawn.save_png(tmp_path / "chart.png")
    assert Image.open(tmp_path / "chart.png").getpixel((2 * at["20"][0], 2 * at["0.6"][1])) == (255, 0, 0)


@pytest.mark.parametrize("y", [[], [3], [3, 3], [None, np.nan], [1e-12, 2e-12], [-1e9, 1e9]])
@pytest.mark.parametrize("names", [(), ("a", "b")])
def test_any_values_give_finite_shapes(y, names):
    markup = plot([Series("", range(len(y)), y, y, y)], names=names).__html__()
    assert "nan" not in markup
    assert "inf" not in markup


def test_users_text_stays_text():
    drawn = plot([Series(MARKUP, [0], [1])], MARKUP, MARKUP, title=MARKUP, names=[MARKUP])
    assert words(drawn.__html__()).count(MARKUP) == 5
    assert words(bars(MARKUP, [(MARKUP, 2)], "{}")).count(MARKUP) == 2
    cells = words(heat_map(MARKUP, [MARKUP], [MARKUP, "b"], [[0.25, np.nan]]))
    assert (cells.count(MARKUP), cells.count("25%"), cells.count("nan%")) == (3, 1, 0)
