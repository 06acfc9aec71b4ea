"""Extraction without OCR against markitdown, in processor time, and how it grows with a file's size.

    python -m venv /tmp/markitdown && /tmp/markitdown/bin/pip install 'markitdown[pptx,docx,xlsx,xls,pdf,outlook]'
    python scripts/benchmark_files.py FOLDER --markitdown /tmp/markitdown/bin/python

Only files from which both get text are compared. Both are warmed up first, and our time includes the child process.
"""

import argparse
import io
import json
import re
import subprocess
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from email.message import EmailMessage
from pathlib import Path

import psutil

from latentscan import Document
from latentscan.readers import Extractor, ReadOptions, Source

ROUNDS = 5
MARKITDOWN = """
import json, sys, time
from markitdown import MarkItDown
converter, found = MarkItDown(), {}
for path in sys.argv[2:]:
    try:
        text = converter.convert(path).markdown
    except Exception:
        continue
    started = time.process_time()
    for _ in range(int(sys.argv[1])):
        converter.convert(path)
    found[path] = (time.process_time() - started) / int(sys.argv[1]), text
print(json.dumps(found))
"""


def processor_seconds() -> float:
    children = (child.cpu_times() for child in psutil.Process().children())
    return time.process_time() + sum(times.user + times.system for times in children)


def measure(extractor: Extractor, source: Source) -> tuple[float, str]:
    """Repeats for at least 0.3 seconds, as a child's time is known only to a hundredth."""

    def text() -> str:
        documents = extractor.extract(source, ReadOptions(ocr=False))
        return "\n".join(document.text for document in documents if isinstance(document, Document))

    found, rounds, started = text(), 0, processor_seconds()
    while processor_seconds() - started < 0.3:
        for _ in range(max(rounds, 1)):
            text()
            rounds += 1
    return (processor_seconds() - started) / rounds, found


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{4,}", text.casefold()))


def compare(extractor: Extractor, folder: Path, python: str) -> None:
    paths = sorted(str(path.absolute()) for path in folder.rglob("*") if path.is_file())
    theirs = json.loads(subprocess.check_output([python, "-c", MARKITDOWN, str(ROUNDS), *paths]))
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for path, (their_seconds, their_text) in theirs.items():
        seconds, text = measure(extractor, Source(path))
        if text.strip() and their_text.strip():
            for group in (Path(path).suffix, "all"):
                times[group].append((seconds, their_seconds))
            if missed := sorted(words(their_text) - words(text)):
                print(f"only markitdown has {len(missed)} words of {Path(path).name}: {' '.join(missed[:8])}")
    print(f"\n{'format':8}{'files':>6}{'ours, ms':>10}{'markitdown, ms':>16}{'times as fast':>15}")
    for group, pairs in sorted(times.items()):
        ours, other = (1000 * sum(column) for column in zip(*pairs, strict=True))
        print(f"{group:8}{len(pairs):6}{ours:10.0f}{other:16.0f}{other / ours:15.1f}")


def package(parts: dict[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def pdf(lines: list[str]) -> bytes:
    pages = [lines[start : start + 50] for start in range(0, len(lines), 50)]
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    font = "/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for page in pages:
        drawing = "BT /F 10 Tf 14 TL 50 770 Td " + " ".join(f"({line}) '" for line in page) + " ET"
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {font} /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream")
    content, table = "%PDF-1.7\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(content)}\n%%EOF"
    return (content + table + trailer).encode()


def mail(lines: list[str]) -> bytes:
    message = EmailMessage()
    message.set_content("\n".join(lines), cte="base64")
    return bytes(message)


def each(template: str, lines: list[str]) -> str:
    return "".join(template % line for line in lines)


def office(path: str, markup: str) -> bytes:
    return package({"[Content_Types].xml": "<Types/>", path: markup})


MAKERS: dict[str, Callable[[list[str]], bytes]] = {
    "docx": lambda lines: office("word/document.xml", f"<body>{each('<p><r><t>%s</t></r></p>', lines)}</body>"),
    "xlsx": lambda lines: office(
        "s.xml", f"<worksheet>{each('<row><c><is><t>%s</t></is></c></row>', lines)}</worksheet>"
    ),
    "pdf": pdf,
    "html": lambda lines: each('<p class="line">%s</p>', lines).encode(),
    "rtf": lambda lines: ("{\\rtf1 " + each("{\\b %s}\\par\n", lines) + "}").encode(),
    "eml": mail,
    "jsonl": lambda lines: each('{"text": "%s"}\n', lines).encode(),
    "zip": lambda lines: package({f"{number}.txt": line for number, line in enumerate(lines)}),
}


def growth(extractor: Extractor, count: int) -> None:
    print(f"\n{'format':8}{f'{count:,} lines, ms':>18}{'ten times, ms':>15}{'ratio':>7}")
    lines = [f"Pallet {number} leaves the warehouse at eight and arrives by six." for number in range(10 * count)]
    for name, make in MAKERS.items():
        (small, _), (large, text) = (
            measure(extractor, Source(f"a.{name}", make(some))) for some in (lines[:count], lines)
        )
        if lines[-1] not in text:
            raise SystemExit(f"The {name} file was not read to its end.")
        print(f"{name:8}{1000 * small:18.0f}{1000 * large:15.0f}{large / small:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--markitdown", metavar="PYTHON", help="the Python of an environment that has markitdown")
    parser.add_argument("--lines", type=int, default=2000, help="of the smaller file of each format; 0 skips this")
    arguments = parser.parse_args()
    if bool(arguments.folder) != bool(arguments.markitdown):
        parser.error("give a folder and --markitdown together")
    with Extractor(processes=1) as extractor:
        if arguments.folder:
            compare(extractor, arguments.folder, arguments.markitdown)
        if arguments.lines:
            growth(extractor, arguments.lines)


if __name__ == "__main__":
    main()
