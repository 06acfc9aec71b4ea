"""Findings with head outputs that a test chooses. Each character is a token."""

from types import SimpleNamespace

import numpy as np

from latentscan_models.bundle.stage import BackboneSource, Framing, Stage, Voter
from latentscan_models.disguises import Reading
from latentscan_models.scoring.findings import Chunk, Excerpt, Findings, ScoredChunk
from latentscan_models.text.sentences import Range


class CharacterTokenizer:
    def encode(self, texts):
        return [SimpleNamespace(ids=np.zeros(len(text)), place=lambda a, b: Range(a, b + 1)) for text in texts]


def stage(**fields):
    framing = Framing(prefix_ids=(), suffix_ids=(), chunk_tokens=256, overlap_tokens=0)
    plain = {"backbone": BackboneSource(name="none", revision=""), "method": "window", "voters": [Voter(layer=1)]}
    return Stage(**plain | {"framing": framing} | fields)


def chunk(*rows, text=None):
    text = text or "x" * len(rows[0])
    (tokens,) = CharacterTokenizer().encode([text])
    excerpt = Excerpt(0, Reading(text), Range(0, len(text)))
    return ScoredChunk(Chunk(excerpt, tokens, 0, len(text)), np.array(rows, np.float32))


def marked(text, scores):
    """One layer's outputs: -10, but for the given parts of the text."""
    row = np.full(len(text), -10.0)
    for part, score in scores.items():
        row[text.index(part) : text.index(part) + len(part)] = score
    return chunk(row, text=text)


def findings(*by_stage, tokens=1):
    return Findings(tokens, dict(enumerate(by_stage)))
