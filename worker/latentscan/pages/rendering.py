"""Turning a template into a response, and the addresses that pages link to."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from pydantic import BaseModel
from starlette.responses import HTMLResponse

from latentscan.result import Result
from latentscan.service.excerpts import PASSAGE_CHARACTERS, Excerpt
from latentscan.service.rendering import environment
from latentscan_models.disguises import readings
from latentscan_models.errors import DetectorError

GUESSES_SHOWN = 3
_OWN_ADDRESS = re.compile(r"/(?:[a-z][a-z/-]*)?(?:\?[!-~]*)?")


def link(path: str, asked: BaseModel | None = None, /, **changes: object) -> str:
    """An address with the parameters of `asked`, and these changes to them. None leaves one out."""
    values = (asked.model_dump(exclude_defaults=True) if asked else {}) | changes
    query = urlencode({name: value for name, value in values.items() if value is not None}, doseq=True)
    return f"{path}?{query}" if query else path


def document_link(result: Result, **more: object) -> str:
    return link("/document", namespace=result.namespace, id=result.id, hash=result.content_hash, **more)


def own_address(given: object) -> str:
    """`given` if it is one of our pages, else the inbox: no form may send its user to another site."""
    return given if isinstance(given, str) and _OWN_ADDRESS.fullmatch(given) else "/"


def plain_reading(excerpt: Excerpt) -> str | None:
    """A disguised passage as the detector read it."""
    if not excerpt.span.disguise or excerpt.passage is None:
        return None
    try:
        found = readings(excerpt.passage[: 2 * PASSAGE_CHARACTERS])
    except DetectorError:
        return None
    whole, *guesses = found  # an uncertain decoding, such as a cipher's, has a reading of its own
    texts = [each.text for each in guesses[:GUESSES_SHOWN]]
    if not any(set(whole.text.split()) <= set(text.split()) for text in texts):  # or it would be shown twice
        texts.insert(0, whole.text)
    changed = [text for text in texts if text.split() != excerpt.passage.split()]
    return "\n".join(changed) or None


_templates = environment(Path(__file__).with_name("templates"))
_templates.globals |= {"link": link, "document_link": document_link, "plain_reading": plain_reading}


def page(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    defaults = {"key": None, "done": None, "section": None}
    return HTMLResponse(_templates.get_template(template).render(defaults | values), status)
