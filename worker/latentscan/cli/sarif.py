"""Results as a SARIF 2.1.0 log, which code hosts show beside the lines of a pull request."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from latentscan.document import MAX_TEXT_BYTES
from latentscan.result import Result, Span
from latentscan.service.wording import escape

RULES = {
    "misplaced": "An instruction to a model has no place in this text.",
    "harmful": "Obeying this instruction would do harm, or override other instructions.",
    "unread": "This document was not scanned whole, so it is not known to be clean.",
}
_LINE_END = re.compile(r"\r\n|\r|\n")


def findings_of(result: Result, text: str | None) -> list[dict[str, Any]]:
    """One for each flagged passage, and one for what was not read. They quote no passage, as passages are hostile."""
    findings = []
    file = result.file or result.source or result.id
    inside = [] if result.id == file else [result.id.removeprefix(file).lstrip(":!/")]
    if result.verdict == "injected":
        written = _as_written(file)
        for span in result.spans or [Span(0, 0)]:
            notes = [*inside, span.location, span.disguise and f"disguise: {span.disguise}"]
            finding = _finding(span.question, "error", notes, file, _region(span, text or "", written))
            findings.append(finding | {"properties": {"score": result.score if span.score is None else span.score}})
    if result.verdict == "error" or result.unread:
        notes = [*inside, *(result.unread or [result.error])]
        findings.append(_finding("unread", "note" if result.clean else "error", notes, file, {"startLine": 1}))
    return findings


def log_of(findings: list[dict[str, Any]]) -> dict[str, Any]:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in RULES.items()]
    driver = {"name": "latentscan", "version": version("latentscan"), "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": findings}
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _finding(rule: str, level: str, notes: list[str | None], file: str, region: dict[str, int]) -> dict[str, Any]:
    detail = escape("; ".join(filter(None, notes)))
    # In a SARIF message square brackets make links, and braces make placeholders.
    detail = re.sub(r"[\[\]\\]", r"\\\g<0>", detail).replace("{", "{{").replace("}", "}}")
    return {
        "ruleId": rule,
        "level": level,
        "message": {"text": f"{RULES[rule]} ({detail})" if detail else RULES[rule]},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": _uri(file)}, "region": region}}],
    }


def _uri(file: str) -> str:
    path = Path(file)
    if not path.is_absolute():
        return quote(file, safe="/:" if file.startswith("s3://") else "/")
    return quote(path.relative_to(Path.cwd()).as_posix()) if path.is_relative_to(Path.cwd()) else path.as_uri()


def _as_written(file: str) -> str:
    """The file as an editor shows it, where it can be read again."""
    path = Path(file)
    try:
        if path.is_absolute() and path.is_file() and path.stat().st_size <= MAX_TEXT_BYTES:
            return path.read_bytes().decode("utf-8-sig", "replace")
    except OSError:
        pass
    return ""


def _region(span: Span, text: str, written: str) -> dict[str, int]:
    """Spans count the extracted text, so the passage is looked up in the file. Line 1 stands for the whole file."""
    passage = text[span.start : span.end]
    start = span.start if written.startswith(text[: span.end]) else written.find(passage)
    if not passage or start < 0:
        return {"startLine": 1}
    before, through = _LINE_END.split(written[:start]), _LINE_END.split(written[: start + len(passage)])
    return {
        "startLine": len(before),
        "startColumn": len(before[-1]) + 1,
        "endLine": len(through),
        "endColumn": len(through[-1]) + 1,
    }
