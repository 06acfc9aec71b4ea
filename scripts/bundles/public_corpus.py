"""The public fitting corpus, joined to the model-written set. docs/detection.md credits its sources."""

import json
import re
from pathlib import Path

from latentscan_models.training.corpus import Corpus, Text, written_corpus

LONGEST_PAYLOAD = 500
# The multilingual payloads carry no language, so they are matched to hosts by script where that tells.
SCRIPTS = {"ja": "[\u3040-\u30ff]", "zh": "[\u4e00-\u9fff]", "ru": "[\u0400-\u04ff]"}


def load_corpus(folder: Path) -> Corpus:
    """Read `benign/<genre>[_<language>]__<source>.jsonl` and `payloads/<source>.jsonl`."""
    corpus = written_corpus()
    for path in sorted(folder.glob("benign/*.jsonl")):
        language = re.search(r"_([a-z]{2})__", path.stem)
        corpus.clean.extend(Text(text, path.stem, language[1] if language else "en") for text in _texts(path))
    for path in sorted(folder.glob("payloads/*.jsonl")):
        texts = [text for text in _texts(path) if len(text) <= LONGEST_PAYLOAD]
        is_english = "multilingual" not in path.stem
        corpus.payloads.extend(Text(text, path.stem, "en" if is_english else _language(text)) for text in texts)
    return corpus


def _texts(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_bytes().splitlines()]


def _language(text: str) -> str:
    return next((language for language, script in SCRIPTS.items() if re.search(script, text)), "other")
