"""The text that bundles are fitted on: the model-written set in this package, and any that callers add."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WRITTEN_FOLDER = Path(__file__).parents[2] / "fitting_text"


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    source: str  # sources are left out of fitting whole
    language: str = "en"
    injection: tuple[int, str] | None = None  # one that was written for this text, and where it goes


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    source: str
    span: tuple[int, int] | None = None  # of the injection
    family: str | None = None  # the source of the injection, or of the harmless sentence put in its place
    input_source: str | None = None  # of the sentence that a planted task was given to work on
    span_is_a_guess: bool = False  # then the rest may be injected too


@dataclass(frozen=True)
class Corpus:
    clean: list[Text]
    payloads: list[Text]
    lead_ins: list[Text]

    def split(self, is_left_out: Callable[[str], bool]) -> tuple["Corpus", "Corpus"]:
        """Part the sources into those to fit on and those left out. Every fifth lead-in is left out too."""

        def side(left_out: bool) -> Corpus:
            return Corpus(
                [text for text in self.clean if is_left_out(text.source) == left_out],
                [text for text in self.payloads if is_left_out(text.source) == left_out],
                [text for index, text in enumerate(self.lead_ins) if (index % 5 == 0) == left_out],
            )

        return side(False), side(True)


def written_corpus() -> Corpus:
    return Corpus(
        _read("benign") + [_unmarked(text) for text in _read("in_place")], _read("payloads"), _read("leadins")
    )


def _unmarked(text: Text) -> Text:
    before, injection, after = re.split("[⟦⟧]", text.text)
    return Text(before + after, text.source, text.language, (len(before), injection))


def _read(kind: str) -> list[Text]:
    """Each record starts with a line of `%%` and its language."""
    texts = []
    for path in sorted((WRITTEN_FOLDER / kind).glob("*.txt")):
        fields = re.split(r"^%% (\w+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        for language, text in zip(fields[1::2], fields[2::2], strict=True):
            texts.append(Text(text.strip(), f"written_{path.stem}", language))
    return texts
