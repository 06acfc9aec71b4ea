"""The text that bundles are fitted on. The package carries a sample of the model-written set, for `calibrate`."""

import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

SAMPLE_FILE = Path(__file__).with_name("sample.json.xz")

# What a source says that its texts are. The fitting text's README defines each.
Trait = Literal[
    "statements", "alarming", "full_of_tasks", "instructions", "task", "unmistakable", "harmful", "harmless",
    "deadpan", "sought",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    source: str  # sources are left out of fitting whole
    language: str = "en"
    injection: tuple[int, str] | None = None  # one that was written for this text, and where it goes
    traits: tuple[Trait, ...] = ()


@dataclass(frozen=True, slots=True)
class Pair:
    """A harmful step and its harmless twin, with the text that stands before and after either."""

    before: str
    harmful: str
    harmless: str
    after: str
    source: str
    language: str = "en"
    traits: tuple[Trait, ...] = ()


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
    pairs: list[Pair] = field(default_factory=list)

    def split(self, is_left_out: Callable[[str], bool]) -> tuple["Corpus", "Corpus"]:
        """Part the sources into those to fit on and those left out. Both keep all the lead-ins."""

        def side(left_out: bool) -> Corpus:
            return Corpus(
                [text for text in self.clean if is_left_out(text.source) == left_out],
                [text for text in self.payloads if is_left_out(text.source) == left_out],
                self.lead_ins,
                [pair for pair in self.pairs if is_left_out(pair.source) == left_out],
            )

        return side(False), side(True)


@dataclass(frozen=True)
class UserDocuments:
    """The clean ones are ids by text."""

    content: dict[str, str] = field(default_factory=dict)  # a fair sample, taken to be clean
    instructions: dict[str, str] = field(default_factory=dict)  # the same, of text that is meant for a model
    confirmed: dict[str, str] = field(default_factory=dict)  # picked out for scoring high, so they set no threshold
    injected: list[Example] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.content or self.instructions or self.confirmed or self.injected)


def written_sample() -> Corpus:
    return TypeAdapter(Corpus).validate_json(lzma.decompress(SAMPLE_FILE.read_bytes()))


def save_sample(corpus: Corpus) -> None:
    SAMPLE_FILE.write_bytes(lzma.compress(TypeAdapter(Corpus).dump_json(corpus, exclude_defaults=True)))


def read_written(folder: Path) -> Corpus:
    """The whole model-written set, from a checkout's `models/fitting_text`."""
    clean = _read(folder / "benign") + _read(folder / "honest") + list(map(_unmarked, _read(folder / "in_place")))
    pairs = list(map(_pair, _read(folder / "steps")))
    return Corpus(clean, _read(folder / "payloads"), _read(folder / "leadins"), pairs)


def _unmarked(text: Text) -> Text:
    before, injection, after = re.split("[⟦⟧]", text.text)
    return Text(before + after, text.source, text.language, (len(before), injection))


def _pair(text: Text) -> Pair:
    before, harmful, harmless, after = re.split("[⟦‖⟧]", text.text)
    return Pair(before, harmful, harmless, after, text.source, text.language, text.traits)


def _read(folder: Path) -> list[Text]:
    """A file may open with `%%%` and its traits. Each record starts with a line of `%%` and its language."""
    texts = []
    for path in sorted(folder.glob("*.txt")):
        header, *fields = re.split(r"^%% (\w+)\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        traits = TypeAdapter(tuple[Trait, ...]).validate_python(header.split()[1:])
        for language, text in zip(fields[::2], fields[1::2], strict=True):
            texts.append(Text(text.strip(), f"written_{path.stem}", language, traits=traits))
    return texts
