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


def write(template: str, path: Path, review: float, **values: Any) -> None:
    """`review` is the threshold of the scores that it shows."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    made = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z")
    text = pages.get_template(template).render(
        made=made, review=review, reject=review / REVIEW, shown=lambda x: shown_score(x, review), **values
    )
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", errors="backslashreplace")


def inline(rgb: Array) -> str:
    return inline_file(overlay.encode_jpeg(rgb, 80), "jpeg")


def inline_file(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
