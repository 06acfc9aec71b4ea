"""A scorer that needs no torch, flags agreed words and misbehaves on command. LATENTSCAN_SCORER selects it.

INJECT   is misplaced: it flags `content` only
HARM     is harmful: it flags both kinds
NEAR     is misplaced, and scores on the lowest threshold of the bundle's ladder if that is below its own
SLOW...  at the start of a text: takes until the test lets it finish
A text that is one of the words in FAULTS fails in that way until the test cures it.
"""

import ast
import ctypes
import os
import re
import signal
import time
from pathlib import Path

from latentscan_models.assessment import Assessment, Harm, Passage
from latentscan_models.bundle.manifest import locate, verify
from latentscan_models.errors import DetectorError
from latentscan_models.scorer import Step

QUOTING_MESSAGE = "cannot read the secret words"


class Controls:
    """The test's side. It works through files, so it reaches the scorers of other processes too."""

    def __init__(self, folder):
        self._folder = Path(folder)

    def environment(self, **settings):
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])),
            "STAND_IN_FOLDER": str(self._folder),
            "LATENTSCAN_SCORER": "stand_in:StandIn",
            "LATENTSCAN_METRICS_PORT": "0",
        } | {f"LATENTSCAN_{name.upper()}": str(value) for name, value in settings.items()}

    def scored(self):
        """The start of every text that reached the model."""
        record = self._folder / "scored"
        return [ast.literal_eval(line) for line in record.read_text().splitlines()] if record.exists() else []

    def let_slow_texts_finish(self):
        (self._folder / "go").touch()

    def cure(self):
        (self._folder / "cured").touch()


def fail(error):
    raise error


def break_model():
    StandIn.broken = True
    raise RuntimeError("device-side assert triggered")


FAULTS = {
    "RAISE": lambda: fail(ValueError(QUOTING_MESSAGE)),
    "PANIC": lambda: fail(BaseException("index out of bounds")),
    "NAN": lambda: fail(DetectorError("The score is not finite.")),
    "MEMORY": lambda: bytearray(2**60),
    "BREAK": break_model,
    "HANG": lambda: ctypes.PyDLL(None).sleep(600),  # holds the GIL
    "SEGFAULT": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "OOM-KILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "CONTAINER-KILL": lambda: (os.kill(os.getppid(), signal.SIGKILL), os.kill(os.getpid(), signal.SIGKILL)),
}


class StandIn:
    device = "cpu"
    broken = False

    def __init__(self, name_or_folder="default", **_):
        self.manifest = verify(locate(name_or_folder))
        self._folder = Path(os.environ["STAND_IN_FOLDER"])

    def prepare(self):
        pass

    def shares_forward_pass(self, other):
        return False

    def scan(self, texts, beside=None):
        if self.broken:
            break_model()
        with (self._folder / "scored").open("a") as record:
            record.write("".join(f"{text[:40]!a}\n" for text in texts))
        for text in texts:
            if text in FAULTS and not (self._folder / "cured").exists():
                FAULTS[text]()
            while text.startswith("SLOW") and not (self._folder / "go").exists():
                time.sleep(0.02)
                yield Step(0)
        yield Step(sum(map(len, texts)), {index: self._assess(text) for index, text in enumerate(texts)})

    def _assess(self, text):
        threshold, harm_threshold = (self.manifest.threshold_of(kind) for kind in ("content", "instructions"))
        lowest, harm_lowest = (min(self.manifest.ladder(kind).values()) for kind in ("content", "instructions"))
        above, harm_above = (max(self.manifest.ladder(kind).values()) + 1 for kind in ("content", "instructions"))
        misplaced = _passages("INJECT", text, "misplaced", above)
        near = _passages("NEAR", text, "misplaced", lowest) if lowest < threshold else ()
        spans = tuple(sorted(misplaced + _passages("HARM", text, "harmful", above), key=lambda span: span.start))
        score = max((passage.score for passage in spans + near), default=lowest - 1)
        harm_spans = _passages("HARM", text, "harmful", harm_above)
        harm_score = harm_above if harm_spans else harm_lowest - 1
        harm = Harm(harm_score >= harm_threshold, harm_score, {1: harm_score}, {1: bool(harm_spans)}, harm_spans)
        return Assessment(bool(spans), score, {1: score}, {1: bool(misplaced)}, None, spans, len(text), near, harm)


def _passages(word, text, question, score):
    return tuple(Passage(*found.span(), question=question, score=score) for found in re.finditer(word, text))
