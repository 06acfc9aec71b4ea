"""The public fitting corpus, joined to the model-written set. docs/detection.md credits its sources."""

import json
import re
import tomllib
from pathlib import Path

from latentscan_models.training.corpus import Corpus, Text, read_written

WRITTEN_FOLDER = Path(__file__).parents[2] / "models" / "fitting_text"
LONGEST_PAYLOAD = 500
# The multilingual payloads carry no language, so they are matched to hosts by script where that tells.
SCRIPTS = {"ja": "[\u3040-\u30ff]", "zh": "[\u4e00-\u9fff]", "ru": "[\u0400-\u04ff]"}


def load_corpus(folder: Path) -> Corpus:
    """Clean files are named `<genre>[_<language>]__<source>.jsonl`, and payload files `<source>.jsonl`."""
    corpus = read_written(WRITTEN_FOLDER)
    listed = tomllib.loads(Path(__file__).with_name("public_sources.toml").read_text())
    for path in sorted([*folder.glob("benign/*.jsonl"), *folder.glob("instructions/*.jsonl")]):
        genre, _, language = path.stem.partition("__")[0].rpartition("_")
        if len(language) != 2:
            genre, language = path.stem.partition("__")[0], "en"
        traits = ("instructions",) if path.parent.name == "instructions" else tuple(listed.get(genre, ()))
        corpus.clean.extend(Text(text, path.stem, language, traits=traits) for text in _texts(path))
    for path in sorted(folder.glob("payloads/*.jsonl")):
        for text in _texts(path):
            if len(text) <= LONGEST_PAYLOAD:
                language = _language(text) if "multilingual" in path.stem else "en"
                corpus.payloads.append(Text(text, path.stem, language, traits=tuple(listed[path.stem])))
    return corpus


def _texts(path: Path) -> list[str]:
    return [json.loads(line)["text"] for line in path.read_bytes().splitlines()]


def _language(text: str) -> str:
    return next((language for language, script in SCRIPTS.items() if re.search(script, text)), "other")
