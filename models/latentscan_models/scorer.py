"""All that the service needs of a detector. Importing this does not import torch."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from latentscan_models.assessment import Assessment
from latentscan_models.bundle.manifest import Manifest

_RULE_FOLDERS = ("disguises", "text", "scoring")


@dataclass(frozen=True, slots=True)
class Step:
    """One batch's work: about a second's, however long the texts are."""

    characters: int  # read since the step before
    finished: dict[int, Assessment] = field(default_factory=dict)  # by the text's index
    beside: dict[int, Assessment] = field(default_factory=dict)  # the other scorer's, of the same texts


class Scorer(Protocol):
    manifest: Manifest
    device: str

    def prepare(self) -> None:
        """Do now whatever loading would otherwise be left for the first text that needs it."""

    def scan(self, texts: Sequence[str], beside: Any = None) -> Iterator[Step]:
        """Read each text whole. Between two steps the caller may scan other texts, or stop."""

    def shares_forward_pass(self, other: Any) -> bool:
        """Whether the other scorer costs little when it is given as `beside`."""


def load_scorer(
    name_or_folder: str | os.PathLike[str], *, device: str = "auto", early_exit: bool = True, reuse: Any = None
) -> Scorer:
    """A bundle and its backbones. Those that the scorer `reuse` already holds are not loaded again."""
    from latentscan_models.scoring.detector import Detector

    return Detector.load(name_or_folder, device=device, early_exit=early_exit, reuse=reuse)


@cache
def rules_fingerprint(early_exit: bool) -> str:
    """Names all that changes a score besides the bundle: this release's rules, its word list, and `early_exit`."""
    digest = hashlib.sha256(bytes([early_exit]))
    for folder in _RULE_FOLDERS:
        for path in sorted((Path(__file__).parent / folder).iterdir()):
            if path.suffix in (".py", ".txt"):
                digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:16]
