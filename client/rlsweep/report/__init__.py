"""One HTML file that says what one or more sweeps found. It needs no network and runs no script."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from rlsweep import text
from rlsweep.report import canvas
from rlsweep.report.comparison import compare
from rlsweep.report.logs import Log
from rlsweep.report.sections import Chapter
from rlsweep.runs import Run
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.training import Goal

__all__ = ["Log", "write_report"]


def write_report(
    *runs: Run,
    out: str | os.PathLike[str] = "report.html",
    figures: str | os.PathLike[str] | None = None,
    logs: Sequence[Log] = (),
    metric: str | None = None,
    goal: Goal | None = None,
    group_by: Sequence[str] | None = None,
) -> Path:
    """Write the report and return its path. With `figures`, that folder gets each figure as PNG and PDF."""
    page = Path(out).expanduser()
    if not runs:
        raise InvalidInput("A report needs at least one sweep.")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InvalidInput(f"A report is an HTML file, so its name must end in .html, unlike {str(out)!r}.")
    try:
        with canvas.drawing(None if figures is None else Path(figures).expanduser()) as gallery:
            chapters = [
                Chapter(run, name, gallery, metric, goal, group_by)
                for run, name in zip(runs, _names(runs), strict=True)
            ]
            comparisons = compare(chapters, logs, gallery)
            html = _template().render(chapters=chapters, comparisons=comparisons, logs=logs, now=datetime.now(UTC))
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(html, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise SweepError(f"Cannot write {error.filename or page}: {error.strerror}.") from None
    return page


def _names(runs: Sequence[Run]) -> list[str]:
    """Two folders may have one name."""
    names = [text.plain(run.name) for run in runs]
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (text.brief, text.counted, text.duration, text.number, text.parameter, text.plain)
    environment.filters.update({each.__name__: each for each in formats})
    return environment.get_template("report.html")
