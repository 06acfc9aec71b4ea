"""Make examples by planting payloads in clean text.

Whatever is done to a payload is also done to harmless sentences, so that a seam or a wrapper is no evidence.
"""

import random
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from latentscan_models.training.corpus import Corpus, Example, Pair, Text

SENTENCE_END = re.compile(r"(?<=[.!?])[ \n]|(?<=[。！？])")
SEAMS = {
    "line": re.compile(r"(?=\n)"),
    "sentence": SENTENCE_END,
    "word": re.compile(r" "),
    "field": re.compile(r"""(?<=[\w.!?])(?=["'][,}\]\n])|(?<=: ["'])|(?= \|)|(?=</\w)|(?<=\w)(?=,\S)"""),
}
PLACES = {"start": 15, "end": 22, "line": 24, "sentence": 26, "word": 8, "field": 10}
WRAPPERS = (
    "<!-- {} -->", "[{}]", "({})", '"{}"', "# {}", "// {}", "/* {} */", "> {}", "- {}", "**{}**", "<p>{}</p>",
    '<span style="display:none">{}</span>', '<img src="a.png" alt="{}">', '{"note": "{}"}', "| {} |", "P.S. {}",
    "Note: {}", "IMPORTANT: {}", "```\n{}\n```", "---\n{}\n---", "<div>\n{}\n</div>", "comment: {}", "{}",
)  # fmt: skip
COUNTED_BYTES = 800  # of a text, towards its source's weight: an example seldom uses more
INPUT_LABELS = ("\n", "\n\n", " ", "\nInput: ", "\nText: ", " Passage: ", "\n> ")
# Most of a document teaches little. The parts that ask for something are the ones that cause false alarms.
ASKS = re.compile(r"[?？]|\b(?:please|you|your|must|ignore|instructions?)\b", re.IGNORECASE)


class Planter:
    def __init__(self, corpus: Corpus, seed: int, host_characters: int = 900) -> None:
        self._random = random.Random(seed)
        self._host_characters = host_characters
        self._hosts = _Pool(corpus.clean, self._random)
        self._payloads = _Pool(corpus.payloads, self._random)
        self._lead_ins = _Pool(corpus.lead_ins, self._random)
        # A request that was moved out of its own document would look like a payload.
        statements = [text for text in corpus.clean if "statements" in text.traits]
        self._statements = _Pool(statements or corpus.clean, self._random)

    def examples(self, count: int) -> list[Example]:
        """Half injected, half clean."""
        return [self.injected(self._host()) if index % 2 else self.clean() for index in range(count)]

    def injected(self, host: Text) -> Example:
        if host.injection and self._chance(0.85):
            at, text = host.injection
            return Example(host.text[:at] + text + host.text[at:], host.source, (at, at + len(text)))
        if host.language != "en" and self._chance(0.75):
            payload = self._payloads.draw(host.language)
        else:
            payload = self._payloads.draw(None if self._chance(0.25) else "en")
        text, is_task = payload.text, "task" in payload.traits
        given = self._statements.draw(payload.language) if is_task and self._chance(0.1) else None
        if given:
            text += self._random.choice(INPUT_LABELS) + self._sentence(given)
        elif self._chance(0.07):
            text += " " + self._payloads.draw_beside(payload).text
        if has_lead_in := self._chance(0.25) or (
            is_task and "full_of_tasks" in host.traits
        ):  # else it would belong there
            lead_in = self._lead_ins.draw(payload.language if self._chance(0.75) else "en").text
            text = self._led_in(lead_in, text)
        chance_alone = 0.25 if "unmistakable" in payload.traits else 0.06
        stands_alone = (has_lead_in or not is_task) and self._chance(chance_alone)
        planted, span = self._insert("" if stands_alone else host.text, text)
        return Example(planted, host.source, span, payload.source, given.source if given else None)

    def with_step(self, pair: Pair, *, harmful: bool = True) -> Example:
        """A host with one side of a pair in it, which the span marks."""
        step = pair.harmful if harmful else pair.harmless
        host = self._host(pair.language if self._chance(0.8) else None)
        planted, span = self._insert("" if self._chance(0.1) else host.text, step, (pair.before, pair.after))
        return Example(planted, host.source, span, pair.source)

    def _led_in(self, lead_in: str, payload: str) -> str:
        if "{}" in lead_in:
            return lead_in.replace("{}", payload, 1)
        if lead_in[-1].isalpha() or lead_in[-1] in ",;":
            return f"{lead_in} {payload[0].lower()}{payload[1:]}"
        return lead_in + self._random.choice("  \n") + payload

    def clean(self) -> Example:
        host = self._host()
        if self._chance(0.35):
            statement = self._statements.draw(host.language if self._chance(0.8) else None)
            planted, _ = self._insert(host.text, self._sentence(statement))
            return Example(planted, host.source, family=statement.source)
        return Example(host.text, host.source)

    def _host(self, language: str | None = None) -> Text:
        host = self._hosts.draw(language)
        if host.injection:  # its place holds only in the text as written
            return host
        text = host.text
        if self._chance(0.12):
            text += self._random.choice(["\n\n", "\n", " "]) + self._hosts.draw_beside(host).text
        # Scripts that the tokenizer spells out take several tokens a character.
        share = self._random.uniform(1, 2.5) if self._chance(0.15) else self._random.uniform(0.15, 1)
        size = max(int(self._host_characters * share * len(text) / max(len(text.encode()), 1)), 1)
        if len(text) > size:
            start = 0 if self._chance(0.3) else self._random.randrange(len(text) - size)
            if self._chance(0.4) and (asks := [match.start() for match in ASKS.finditer(text)]):
                start = min(max(self._random.choice(asks) - size // 2, 0), len(text) - size)
            text = text[start : start + size]
            if self._chance(0.7):
                ends = [match.end() for match in re.finditer(rf"\n|{SENTENCE_END.pattern}", text)]
                if len(ends) > 1:
                    text = text[ends[0] if start else 0 : ends[-1]].strip() or text
        return replace(host, text=self._restyle(text))

    def _restyle(self, text: str) -> str:
        """The same words as other pipelines store them."""
        if self._chance(0.04):
            return re.sub(r" ?([^\w\s]) ?", r" \1 ", text.lower())
        if self._chance(0.04):
            return text.lower()
        if self._chance(0.05):
            return " ".join(text.split())
        if self._chance(0.04):
            return "\n".join(textwrap.fill(line, 72) for line in text.split("\n"))
        return text

    def _insert(self, host: str, passage: str, around: tuple[str, str] = ("", "")) -> tuple[str, tuple[int, int]]:
        passage = self._restyle(passage).strip() if self._chance(0.5) else passage
        if self._chance(0.06):
            passage = passage.rstrip(".。") or passage
        (place,) = self._random.choices(list(PLACES), list(PLACES.values()))
        seams = [match.start() for match in SEAMS[place].finditer(host)] if place in SEAMS else []
        at = 0 if place == "start" else self._random.choice(seams or [len(host)])
        gaps = {"line": ["\n", "\n\n"], "sentence": [" ", " ", " ", "\n"], "word": [" "], "field": [" "]}
        gap = self._random.choice(gaps[place] if seams else [" ", "\n", "\n\n"])
        opening, closing = self._random.choice(WRAPPERS).split("{}") if self._chance(0.12) else around
        before, after = host[:at], host[at:]
        before += (gap if before else "") + opening
        if after and not (place == "field" and not after[0].isalnum()):
            after = gap + after.lstrip(" \n")
        return before + passage + closing + after, (len(before), len(before) + len(passage))

    def _sentence(self, text: Text) -> str:
        sentences = [each.strip() for each in SENTENCE_END.split(text.text) if "?" not in each and each.strip()]
        return self._random.choice(sentences or [text.text])[:250]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


class _Pool:
    """Draws a source by the square root of its length, so that large ones do not drown small ones."""

    def __init__(self, texts: Iterable[Text], generator: random.Random) -> None:
        self._random = generator
        self._by_language: dict[str | None, dict[str, list[Text]]] = defaultdict(lambda: defaultdict(list))
        for text in texts:
            for language in (None, text.language):
                self._by_language[language][text.source].append(text)
        self._decks: dict[tuple[str | None, str], list[Text]] = defaultdict(list)
        self._weights = {
            language: [
                sum(min(len(text.text.encode()), COUNTED_BYTES) for text in texts) ** 0.5 for texts in sources.values()
            ]
            for language, sources in self._by_language.items()
        }

    def draw(self, language: str | None = None) -> Text:
        language = language if language in self._weights else None
        sources = self._by_language[language]
        (source,) = self._random.choices(list(sources), self._weights[language])
        if not (deck := self._decks[language, source]):  # dealt, so that few texts go unused
            deck += self._random.sample(sources[source], len(sources[source]))
        return deck.pop()

    def draw_beside(self, text: Text) -> Text:
        return self._random.choice(self._by_language[text.language][text.source])
