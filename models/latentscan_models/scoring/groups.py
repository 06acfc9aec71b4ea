"""Texts made ready for the model: disguises undone, tokenised, and dealt into slabs of chunks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from latentscan_models.bundle.stage import Framing
from latentscan_models.disguises import reading_in_turns
from latentscan_models.pausing import Pausing
from latentscan_models.scoring.findings import Chunk, Excerpt
from latentscan_models.text.sentences import Range
from latentscan_models.text.tokens import TextTokenizer, Tokens

# A long text goes through all the stages this much at a time, so that no hand-over between them takes long.
SLAB_TOKENS = 2**15


@dataclass
class Group:
    indexes: range
    characters: int
    wholes: list[Excerpt]  # each reading of each text
    _tokens: dict[TextTokenizer, list[Tokens]] = field(default_factory=dict)  # of the wholes

    def encoded(self, tokenizer: TextTokenizer) -> Pausing[list[Tokens]]:
        if tokenizer not in self._tokens:
            self._tokens[tokenizer] = yield from tokenizer.encode_in_turns([whole.text for whole in self.wholes])
        return self._tokens[tokenizer]

    def slabs(self, encoded: Sequence[Tokens], framing: Framing) -> list[list[Chunk]]:
        """A chunk's slab follows from its place in its own text, so that no score depends on the other texts."""
        slabs = defaultdict(list)
        for whole, tokens in zip(self.wholes, encoded, strict=True):
            for chunk in Chunk(whole, tokens, 0, len(tokens.ids)).cut(framing):
                slabs[chunk.start // SLAB_TOKENS].append(chunk)
        return list(slabs.values())


def prepared(texts: Sequence[str], indexes: range, tokenizer: TextTokenizer) -> Pausing[Group]:
    wholes = []
    for index in indexes:
        for reading in (yield from reading_in_turns(texts[index])):
            wholes.append(Excerpt(index, reading, Range(0, len(reading.text))))
    group = Group(indexes, sum(len(texts[index]) for index in indexes), wholes)
    yield from group.encoded(tokenizer)
    return group
