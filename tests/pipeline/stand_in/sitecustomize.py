"""With this folder on PYTHONPATH, a real worker loads a detector that misbehaves on command and needs no torch."""

import ctypes
import os
import signal
import sys
import time
import types
from pathlib import Path

FOLDER = Path(os.environ["STAND_IN_FOLDER"])
QUOTING_MESSAGE = "cannot read the secret words"


def fail(error):
    raise error


def break_model():
    Detector.broken = True
    raise RuntimeError("device-side assert triggered")


def not_finite():
    from latentscan_models.errors import DetectorError

    raise DetectorError("The score is not finite.")


FAULTS = {
    "RAISE": lambda: fail(ValueError(QUOTING_MESSAGE)),
    "PANIC": lambda: fail(BaseException("index out of bounds")),
    "NAN": not_finite,
    "MEMORY": lambda: bytearray(2**60),
    "BREAK": break_model,
    "HANG": lambda: ctypes.PyDLL(None).sleep(600),  # holds the GIL
    "SEGFAULT": lambda: os.kill(os.getpid(), signal.SIGSEGV),
    "OOM-KILL": lambda: os.kill(os.getpid(), signal.SIGKILL),
}


class Detector:
    """Flags the word INJECT. A text that starts with SLOW takes until the test makes the file `go`."""

    device = "cpu"
    broken = False

    @classmethod
    def load(cls, folder, **_):
        from latentscan_models.bundle.manifest import verify

        detector = cls()
        detector.manifest = verify(folder)
        return detector

    def score(self, texts, progress=None):
        if self.broken:
            break_model()
        with (FOLDER / "scored").open("a") as record:
            record.writelines(f"{text[:40]!a}\n" for text in texts)
        return [self._assess(text, progress) for text in texts]

    def _assess(self, text, progress):
        from latentscan_models.assessment import Assessment, Passage

        if text in FAULTS and not (FOLDER / "cured").exists():
            FAULTS[text]()
        while text.startswith("SLOW") and not (FOLDER / "go").exists():
            time.sleep(0.02)
            progress(1)
        start = text.find("INJECT")
        injected = start >= 0
        spans = (Passage(start, start + 6),) if injected else ()
        return Assessment(injected, float(injected), {1: float(injected)}, {1: injected}, None, spans, len(text))


sys.modules["latentscan_models.scoring.detector"] = types.SimpleNamespace(Detector=Detector)
