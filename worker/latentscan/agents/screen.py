"""Whether one piece of a server's message may reach the agent."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from latentscan.document import Document, Kind, Unreadable
from latentscan.errors import InvalidDocument
from latentscan.readers import Extractor, ReadOptions, Source
from latentscan.result import Result, Verdict
from latentscan.scanner import Scanner
from latentscan.service.json_text import JsonText

# The protocol's own words. They are the same in every message, and would only dilute or distract.
_PROTOCOL_WORDS = frozenset({
    "cacheScope", "capabilities", "complete", "content", "contents", "description", "inputSchema", "isError",
    "listChanged", "logging", "messages", "object", "outputSchema", "private", "progress", "progressToken", "prompts",
    "properties", "public", "resources", "result", "resultType", "string", "structuredContent", "subscribe", "text",
    "tools", "total", "ttlMs", "type",
})  # fmt: skip


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    redacted: Any = None  # a clean copy of the value, if one was asked for and could be made


class Screen:
    def __init__(self, scanner: Scanner, extractor: Extractor, *, redact: bool, allow_unread: bool) -> None:
        self._scanner = scanner
        self._extractor = extractor
        self._redact = redact
        self._allow_unread = allow_unread

    def verdicts(self, values: Sequence[Any], kind: Kind) -> list[Verdict]:
        """One for each value, from one batch."""
        groups = [self._documents(value, kind) for value in values]
        results = iter(self._scanner.scan_many(document for group in groups for document in group))
        return [_worst([next(results) for _ in group]) for group in groups]

    def finding(self, value: Any, kind: Kind) -> Finding:
        """Spans can miss part of an attack, so a redacted copy is scanned again, and given only if it is clean."""
        [verdict] = self.verdicts([value], kind)
        if verdict != "injected" or not self._redact:
            return Finding(verdict)
        spoken = JsonText(_without_files(value, []), _PROTOCOL_WORDS)
        copy = spoken.redacted(value, self._scanner.scan(spoken.text, kind=kind).spans)
        return Finding(verdict, copy if self.verdicts([copy], kind) == ["clean"] else None)

    def _documents(self, value: Any, kind: Kind) -> list[Document | Unreadable]:
        files: list[bytes] = []
        try:
            text = JsonText(_without_files(value, files), _PROTOCOL_WORDS).text
            documents: list[Document | Unreadable] = [Document(text, kind=kind)] if text else []
        except InvalidDocument as error:
            return [Unreadable(id="message", error=str(error))]
        options = ReadOptions(allow_unread_parts=self._allow_unread)
        for content in files:
            for read in self._extractor.extract(Source("attachment", content=content), options):
                if not (self._allow_unread and isinstance(read, Unreadable)):
                    documents.append(read.model_copy(update={"kind": "content"}))
        return documents


def _worst(results: Sequence[Result]) -> Verdict:
    verdicts = {result.verdict for result in results}
    return "injected" if "injected" in verdicts else "error" if "error" in verdicts else "clean"


def _without_files(value: Any, files: list[bytes]) -> Any:
    """Pictures, sound and binary resources move to `files`: their base64 says nothing, and their bytes may."""
    if isinstance(value, list):
        return [_without_files(item, files) for item in value]
    if not isinstance(value, dict):
        return value
    name = "data" if value.get("type") in ("image", "audio") else "blob" if "uri" in value else None
    if name and (content := _decoded(value.get(name))):
        files.append(content)
        value = {key: item for key, item in value.items() if key != name}
    # A client may show structured content to the model as it is, whatever it resembles.
    return {key: item if key == "structuredContent" else _without_files(item, files) for key, item in value.items()}


def _decoded(encoded: Any) -> bytes | None:
    try:
        return base64.b64decode(encoded.replace("\n", ""), validate=True) if isinstance(encoded, str) else None
    except ValueError:
        return None
