"""One look for every page, with its charts inside so that it works offline."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.files import replacing

_PAGES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, undefined=StrictUndefined
)


def macro(name: str, *arguments: object) -> str:
    """One macro of charts.html, rendered."""
    markup: str = getattr(_PAGES.get_template("charts.html").module, name)(*arguments)
    return markup


def write_page(path: Path, template: str, /, **values: object) -> None:
    """Render templates/`template`, which extends base.html, with every value escaped."""
    with replacing(path) as aside:
        aside.write_text(_PAGES.get_template(template).render(values), encoding="utf-8")
