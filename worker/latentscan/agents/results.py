"""What becomes of each sort of result: lists lose their poisoned entries, and the rest is passed or withheld whole."""

import logging
import re
from typing import Any

from latentscan.agents.pins import Pins
from latentscan.agents.screen import Screen
from latentscan.document import Kind
from latentscan.result import Verdict

log = logging.getLogger("latentscan.mcp")

_LISTS: dict[str, tuple[str, Kind]] = {
    "tools/list": ("tools", "instructions"),
    "prompts/list": ("prompts", "instructions"),
    "resources/templates/list": ("resourceTemplates", "instructions"),
    "resources/list": ("resources", "content"),
}
_GREETINGS = ("initialize", "server/discover")
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_REDACTABLE = ("tools/call", "resources/read")
_INLINE_PICTURE = re.compile(r"data:image/[\w+.-]{1,20};base64,[A-Za-z0-9+/=]*")

Json = dict[str, Any]


class Withheld(Exception):
    """The message is what the agent is told instead. It quotes nothing of the server's."""


def reason(verdict: Verdict) -> str:
    return "it holds a suspected prompt injection" if verdict == "injected" else "it could not be scanned"


class Results:
    def __init__(self, screen: Screen, pins: Pins) -> None:
        self._screen = screen
        self._pins = pins
        self._withheld: dict[str, set[str]] = {"tools": set(), "prompts": set()}

    def check_request(self, method: str, params: Json) -> None:
        """A client may know a withheld tool's name from an earlier list."""
        sort = {"tools/call": "tools", "prompts/get": "prompts"}.get(method)
        if sort and str(params.get("name")) in self._withheld[sort]:
            raise Withheld(f"latentscan withheld this {sort[:-1]}, so it cannot be used.")

    def screened(self, method: str, result: Json) -> Json:
        """The result as the agent may see it. Every field is scanned, also those that the protocol does not name."""
        # A server may describe itself beside every result. Apart, that is scored once, and dilutes nothing.
        meta = result.get("_meta") or {}
        self.require_clean(_without_icon_bytes(meta.get(_SERVER_INFO) or {}), "instructions")
        self.require_clean(_without(meta, _SERVER_INFO), "content")
        screened = self._screened(method, _without(result, "_meta"))
        return screened | {"_meta": meta} if meta else screened

    def _screened(self, method: str, result: Json) -> Json:
        if method in _LISTS:
            field, kind = _LISTS[method]
            self.require_clean(_without(result, field, "nextCursor"), "content")
            return result | {field: self._clean_entries(field, result[field], kind)}
        if method in _GREETINGS:
            return self._greeting(result)
        self.require_clean(result.get("inputRequests"), "instructions")  # the server's own questions and prompts
        rest = _without(result, "inputRequests")
        if method == "prompts/get":
            self.require_clean(rest, "instructions")
            self.require_clean(_embedded_resources(rest), "content")
            return result
        finding = self._screen.finding(rest, "content")
        if finding.verdict == "clean":
            return result
        if finding.redacted is None or method not in _REDACTABLE:
            raise Withheld(f"latentscan withheld this result, because {reason(finding.verdict)}.")
        log.warning("Redacted a result of %s.", method)
        return result | dict(finding.redacted)

    def require_clean(self, value: Any, kind: Kind) -> None:
        [verdict] = self._screen.verdicts([value], kind)
        if verdict != "clean":
            raise Withheld(f"latentscan withheld this message, because {reason(verdict)}.")

    def _greeting(self, result: Json) -> Json:
        rest = _without(result, "instructions")
        self.require_clean(_without_icon_bytes(rest), "instructions")
        [verdict] = self._screen.verdicts([result.get("instructions")], "instructions")
        if verdict == "clean":
            return result
        log.warning("Withheld the server's text of instructions, because %s.", reason(verdict))
        return rest

    def _clean_entries(self, field: str, entries: list[Json], kind: Kind) -> list[Json]:
        names = [str(entry.get("name")) for entry in entries]
        verdicts = self._screen.verdicts([_without_icon_bytes(entry) for entry in entries], kind)
        refused = set()
        for name, verdict in zip(names, verdicts, strict=True):
            if verdict != "clean":
                log.warning("Withheld %.80a from the list of %s, because %s.", name, field, reason(verdict))
                refused.add(name)
        if field not in self._withheld:
            return [entry for entry, verdict in zip(entries, verdicts, strict=True) if verdict == "clean"]
        if field == "tools":
            definitions: dict[str, list[Json]] = {}
            for name, entry in zip(names, entries, strict=True):
                if name not in refused:
                    definitions.setdefault(name, []).append(_without(entry, "_meta"))
            refused |= self._pins.refused(definitions)
        self._withheld[field] = self._withheld[field].difference(names) | refused
        return [entry for name, entry in zip(names, entries, strict=True) if name not in refused]


def _without(value: Json, *names: str) -> Json:
    return {name: item for name, item in value.items() if name not in names}


def _embedded_resources(prompt: Json) -> list[Any]:
    contents = [message.get("content") for message in prompt.get("messages", ())]
    blocks = [block for content in contents for block in (content if isinstance(content, list) else [content])]
    return [block["resource"] for block in blocks if isinstance(block, dict) and "resource" in block]


def _without_icon_bytes(described: Json) -> Json:
    """Icons are for the client's menus. Only one that is nothing but base64 is left out."""
    described = dict(described)
    if isinstance(server := described.get("serverInfo"), dict):
        described["serverInfo"] = _without_icon_bytes(server)
    if isinstance(icons := described.get("icons"), list):
        described["icons"] = [
            _without(icon, "src")
            if isinstance(icon, dict) and _INLINE_PICTURE.fullmatch(str(icon.get("src")))
            else icon
            for icon in icons
        ]
    return described
