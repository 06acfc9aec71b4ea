"""Rebuild the word list that tells disguised text from plain text: `build_lexicon.py FOLDER_OF_JSONL`."""

import json
import re
import sys
from collections import Counter
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "models" / "latentscan_models"
WORD = re.compile(r"(?<![\w=%+/\\])[A-Za-zÀ-ÖØ-öø-ɏЀ-ӿ]{1,20}(?![\w=+/])")
# Short strings are words by accident far more often, so they need more evidence.
MIN_TEXTS_BY_LENGTH = {1: 900, 2: 60, 3: 12, 4: 5}
MIN_TEXTS = 3


def main(folder: Path) -> None:
    texts = [json.loads(row)["text"] for path in folder.rglob("*.jsonl") for row in path.read_bytes().splitlines()]
    texts += [
        line
        for path in (PACKAGE.parent / "fitting_text").rglob("*.txt")
        for line in path.read_text("utf-8").splitlines()
    ]
    counts = Counter(word for text in texts for word in set(WORD.findall(text.lower())))
    words = [word for word, count in counts.items() if count >= MIN_TEXTS_BY_LENGTH.get(len(word), MIN_TEXTS)]
    words.sort(key=lambda word: (-counts[word], word))
    (PACKAGE / "disguises" / "lexicon.txt").write_text("\n".join(words) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
