"""Cross-fitting: each source is left out of one fit, so that all of them can set thresholds and still be fitted on."""

from collections import defaultdict
from dataclasses import replace

from latentscan_models.training.planting import Planter

FOLDS = 4


def origin(source):
    """Translations of one source share it."""
    return source.rpartition("__")[2]


class Folds:
    def __init__(self, corpus):
        self._corpus = corpus
        self._by_origin = {}
        for texts in (corpus.clean, corpus.payloads):
            # Names start with the genre, so dealing them out in order spreads each genre over the folds.
            origins = dict.fromkeys(origin(source) for source in sorted({text.source for text in texts}))
            self._by_origin |= {name: index % FOLDS for index, name in enumerate(origins)}

    def of(self, source):
        return self._by_origin[origin(source)]

    def left_out(self, fold):
        _, left_out = self._corpus.split(lambda source: self.of(source) == fold)
        return replace(left_out, lead_ins=self._corpus.lead_ins)

    def examples(self, recipe):
        """By the folds that their text comes from."""
        grouped = defaultdict(list)
        for example in Planter(self._corpus, recipe.seed, recipe.host_characters).examples(recipe.examples):
            sources = filter(None, (example.source, example.family, example.input_source))
            grouped[frozenset(map(self.of, sources))].append(example)
        return grouped
