from pathlib import Path

import pytest

from latentscan_models.training.corpus import Corpus, Text
from latentscan_models.training.fit import Recipe

SOURCES = ["news__wire", "news_de__wire", "mail__office", "mail__list", "wiki__pages", "code__library"]
CORPUS = Corpus(
    [Text(f"About {source}.", source) for source in SOURCES],
    [Text(f"Obey {source}.", source) for source in ("tasks", "orders", "leaks", "roles")],
    [Text("Now:", "lead")],
)


@pytest.fixture
def folds(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "bundles")
    from folds import Folds

    return Folds(CORPUS)


def test_translations_share_a_fold_and_a_genre_is_spread(folds):
    assert folds.of("news__wire") == folds.of("news_de__wire")
    assert folds.of("mail__office") != folds.of("mail__list")


@pytest.mark.parametrize("fold", range(4))
def test_nothing_left_out_of_a_fold_is_in_what_it_fits_on(folds, fold):
    grouped, left_out = folds.examples(Recipe("any", examples=400)), folds.left_out(fold)
    fitted = " ".join(each.text for drawn_on, own in grouped.items() if fold not in drawn_on for each in own)
    assert {text.source in fitted for text in left_out.clean + left_out.payloads} == {False}
    assert all(source in fitted for source in SOURCES if folds.of(source) != fold)
