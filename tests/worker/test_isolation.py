from hypothesis import given
from hypothesis import strategies as st

from latentscan.isolation import scan_isolating
from latentscan_models.scorer import Step


class Echo:
    """Answers each text with itself, one a step, and raises on reaching one that starts with `bad`."""

    def __init__(self):
        self.answered = []

    def scan(self, texts, beside=None):
        for index, text in enumerate(texts):
            if text.startswith("bad") or (beside and text.startswith("shadow")):
                raise ValueError(text)
            self.answered.append(text)
            yield Step(len(text), {index: text}, {index: text} if beside else {})


@given(st.lists(st.sampled_from(["good", "bad", "shadow"]), max_size=20), st.booleans())
def test_each_text_gets_its_own_answer_or_its_own_fault_once(words, with_shadow):
    texts, scorer = {f"key {number}": f"{word} {number}" for number, word in enumerate(words)}, Echo()
    steps = list(scan_isolating(scorer, texts, Echo() if with_shadow else None))
    good = {key: text for key, text in texts.items() if not text.startswith("bad")}
    assert sorted(item for step in steps for item in step.assessments.items()) == sorted(good.items())
    assert sorted(scorer.answered) == sorted(good.values())
    faults = [(key, fault.message) for step in steps for key, fault in step.faults.items()]
    assert sorted(faults) == sorted(texts.items() - good.items())


def test_a_librarys_message_is_given_only_where_the_text_may_be_quoted():
    (step,) = scan_isolating(Echo(), {"key": "bad secret"})
    assert step.faults["key"].cause() == "Scoring failed: ValueError"
    assert step.faults["key"].cause(may_quote_text=True) == "Scoring failed: ValueError: bad secret"


def test_a_text_that_the_scorer_skips_is_a_fault():
    class Silent:
        def scan(self, texts, beside=None):
            yield Step(0)

    assert [list(step.faults) for step in scan_isolating(Silent(), {"key": "text"})] == [[], ["key"]]
