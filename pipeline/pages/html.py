"""One look for every page, with its charts inside so that it works offline."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PAGES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, undefined=StrictUndefined
)


@contextmanager
def chart(x_label: str, y_label: str, size: tuple[float, float] = (5.2, 3.6)) -> Iterator["Axes"]:
    """Axes in the house style. Inside the block, `$` in a label is plain text."""
    import matplotlib as mpl
    from matplotlib.figure import Figure

    with mpl.rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    ):
        axes = Figure(figsize=size, layout="constrained").subplots()
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes


def embed(axes: "Axes") -> str:
    """The chart as the `src` of an image. Call it inside the `chart` block."""
    import matplotlib as mpl

    figure, buffer = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    with mpl.rc_context({"svg.hashsalt": "chalkboost", "svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def macro(name: str, *arguments: object) -> str:
    """One macro of charts.html, rendered."""
    markup: str = getattr(_PAGES.get_template("charts.html").module, name)(*arguments)
    return markup


def write_page(path: Path, template: str, /, **values: object) -> None:
    """Render templates/`template`, which extends base.html, with every value escaped."""
    with replacing(path) as aside:
        aside.write_text(_PAGES.get_template(template).render(values), encoding="utf-8")
