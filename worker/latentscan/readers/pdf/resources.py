"""What a page draws with: its fonts, patterns and forms."""

import re
from typing import Any

from pypdf import PageObject
from pypdf.generic import NullObject, StreamObject

from latentscan.readers.limits import MAX_FORMS_A_PAGE, PastLimit
from latentscan.readers.pdf.fonts import add_unicode_map

_FORM_USE = re.compile(rb"(/[^\s/]++)\s++Do\b")


class Resources:
    """Remembers each by its identity, as pages share them."""

    def __init__(self) -> None:
        self._drawn_unread: dict[int, bool] = {}
        self._uses: dict[int, int] = {}

    def needs_rendering(self, page: PageObject) -> bool:
        """Whether it shows what only a picture of it can tell. Fonts that can be mapped are mapped on the way."""
        return self._is_drawn_unread(page.get("/Resources")) or _has_stamped_picture(page)

    def check_forms(self, page: PageObject) -> None:
        """Ten forms that each draw the next ten times make ten billion. This spares waiting for the memory limit."""
        resources = _dictionary(page.get("/Resources"))
        has_forms = any(each.get("/Subtype") == "/Form" for each in _entries(resources, "/XObject"))
        contents = page.get_contents() if has_forms else None
        if contents is not None and self._forms_drawn(contents, resources) > MAX_FORMS_A_PAGE:
            raise PastLimit(f"A page draws more nested forms than the limit of {MAX_FORMS_A_PAGE:,}.")

    def _forms_drawn(self, drawing: StreamObject, resources: Any) -> int:
        forms, count = _dictionary(resources.get("/XObject")), 0
        for name in _FORM_USE.findall(drawing.get_data()):
            if (form := _dictionary(forms.get(name.decode("latin-1")))).get("/Subtype") == "/Form":
                if id(form) not in self._uses:
                    self._uses[id(form)] = 0  # should it draw itself
                    self._uses[id(form)] = self._forms_drawn(form, _dictionary(form.get("/Resources")) or resources)
                count += 1 + self._uses[id(form)]
        return count

    def _is_drawn_unread(self, resources: Any) -> bool:
        resources = _dictionary(resources)
        if not resources or id(resources) in self._drawn_unread:
            return self._drawn_unread.get(id(resources), False)
        self._drawn_unread[id(resources)] = False
        found = [not add_unicode_map(font) for font in _entries(resources, "/Font")]
        found += [_has_picture(pattern) for pattern in _entries(resources, "/Pattern")]
        for inner in _entries(resources, "/XObject") + _entries(resources, "/Pattern"):
            found.append(self._is_drawn_unread(inner.get("/Resources")))
        self._drawn_unread[id(resources)] = any(found)
        return any(found)


def _dictionary(value: Any) -> Any:
    value = None if value is None else value.get_object()
    return value if isinstance(value, dict) else {}


def _entries(dictionary: Any, key: str) -> list[Any]:
    return [_dictionary(value) for value in _dictionary(dictionary.get(key)).values()]


def _has_picture(drawing: Any, depth: int = 0) -> bool:
    inner = _entries(_dictionary(drawing.get("/Resources")), "/XObject") if depth < 4 else []
    return any(each.get("/Subtype") == "/Image" or _has_picture(each, depth + 1) for each in inner)


def _has_stamped_picture(page: PageObject) -> bool:
    notes = page.get("/Annots", NullObject()).get_object()
    appearances = (_entries(_dictionary(note), "/AP") for note in (notes if isinstance(notes, list) else []))
    return any(_has_picture(appearance) for each in appearances for appearance in each)
