"""Self-contained HTML pages, from the templates beside this file. Users' text is escaped."""

import base64
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2

from flawscope.arrays import Array
from flawscope.common.wording import shown_score
from flawscope.io.atomic import replacing
from flawscope.reports import overlay
from flawscope.stages.verdict import REVIEW


def write(template: str, path: Path, **values: Any) -> None:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    made = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    text = pages.get_template(template).render(
        made=made, review=REVIEW, shown=lambda x: shown_score(x, REVIEW), **values
    )
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", errors="backslashreplace")


def inline(rgb: Array) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(overlay.encode_jpeg(rgb, 80)).decode()
