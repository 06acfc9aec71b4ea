"""A bundle's manifest: its stages, its thresholds and the checksums of its weights. Needs no torch."""

import hashlib
import json
import os
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationError, model_validator
from pydantic_core import to_json

from latentscan_models.assessment import Kind, Question
from latentscan_models.bundle.stage import BackboneSource, Frozen, Stage
from latentscan_models.errors import BundleError

FORMAT = 2
MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "heads.safetensors"
SHIPPED = ("default", "paper", "accurate")
SHIPPED_FOLDER = Path(__file__).parent / "shipped"

FORMAT_1_FIELDS = (
    "format", "version", "backbone", "method", "framing", "voters", "vote", "window_tokens", "length_allowance",
    "threshold", "calibration", "checksums",
)  # fmt: skip

Rate = Annotated[float, Field(gt=0, lt=1)]


class Calibration(Frozen):
    false_alarm_rate: Rate
    clean_documents: NonNegativeInt
    clean_score_quantiles: dict[float, float]
    layer_false_alarm_rate: Rate = 0.05  # the paper's beta
    other_thresholds: dict[Rate, float] = Field(default_factory=dict)  # by false-alarm rate


class Manifest(Frozen):
    format: Literal[1, 2] = 2  # of the folder that it was read from
    version: str = Field(min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)
    threshold: float  # for content
    calibration: Calibration
    instructions_threshold: float | None = None  # these two only where the second question is asked
    instructions_calibration: Calibration | None = None
    checksums: dict[str, str] = Field(default_factory=dict)

    @property
    def backbones(self) -> tuple[BackboneSource, ...]:
        return tuple(dict.fromkeys(stage.backbone for stage in self.stages))

    @property
    def main_stage(self) -> Stage:
        """The one that has the last word on the first question."""
        return self.stages[self.asking("misplaced")[-1]]

    def asking(self, question: Question) -> list[int]:
        """The numbers of the stages that answer a question, in the order in which they hand passages on."""
        return [number for number, stage in enumerate(self.stages) if stage.question == question]

    def screens(self, question: Question) -> list[int]:
        """A question's first stages, where they only save work: their scores have no share in the next one's."""
        pairs = takewhile(lambda pair: not self.stages[pair[1]].earlier_share, pairwise(self.asking(question)))
        return [number for number, _ in pairs]

    def threshold_of(self, kind: Kind) -> float:
        if kind == "instructions" and self.instructions_threshold is not None:
            return self.instructions_threshold
        return self.threshold

    def calibration_of(self, kind: Kind) -> Calibration:
        return (
            self.instructions_calibration
            if kind == "instructions" and self.instructions_calibration
            else self.calibration
        )

    def ladder(self, kind: Kind) -> dict[float, float]:
        """The threshold for each false-alarm rate that the bundle can serve. No shortcut hides a score on it."""
        calibration = self.calibration_of(kind)
        rungs = calibration.other_thresholds | {calibration.false_alarm_rate: self.threshold_of(kind)}
        return dict(sorted(rungs.items()))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.stages[0].question != "misplaced":
            raise ValueError("the first stage must ask the first question")
        asks_harm = bool(self.asking("harmful"))
        if {self.instructions_threshold is not None, self.instructions_calibration is not None} != {asks_harm}:
            raise ValueError("a threshold for instructions and the second question need each other")
        for number, stage in enumerate(self.stages):
            if (stage.doubt is None) != (number == self.asking(stage.question)[-1]):
                raise ValueError("each stage but a question's last must say which scores it hands on")
            kinds: list[Kind] = ["content", "instructions"] if stage.question == "harmful" else ["content"]
            lowest = min(min(self.ladder(kind).values()) for kind in kinds)
            if any(bound > lowest for bound in stage.shortcuts):
                raise ValueError("an early exit, or the least score that is handed on, must lie below the threshold")
        return self

    def with_stage(self, number: int, stage: Stage) -> Self:
        return self.changed(stages=[*self.stages[:number], stage, *self.stages[number + 1 :]])

    def without_exits(self) -> Self:
        return self.changed(stages=[stage.without_exits() for stage in self.stages])

    def to_json(self) -> str:
        """In the format that it was read from, since the weights beside it are named by that format."""
        fields = self.model_dump(mode="json")
        return to_json(_as_format_1(fields) if self.format == 1 else fields, indent=2).decode() + "\n"


def locate(name_or_folder: str | os.PathLike[str]) -> Path:
    """Find a shipped bundle by name, or any bundle by its folder."""
    folder = SHIPPED_FOLDER / name_or_folder if name_or_folder in SHIPPED else Path(name_or_folder).expanduser()
    if not (folder / MANIFEST_FILE).is_file():
        raise BundleError(f"no bundle at {name_or_folder}: give {', '.join(SHIPPED)} or a folder with {MANIFEST_FILE}")
    return folder


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify(folder: Path) -> Manifest:
    """Read the manifest, and check that the files beside it are the ones that it describes."""
    try:
        manifest = _parse((folder / MANIFEST_FILE).read_bytes())
        if manifest.checksums.keys() != {WEIGHTS_FILE}:
            raise ValueError(f"it must list {WEIGHTS_FILE} and nothing else")
        for name, expected in manifest.checksums.items():
            if checksum(folder / name) != expected:
                raise ValueError(f"{name} does not match its checksum")
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise BundleError(f"the bundle in {folder} has an invalid manifest: {problems}") from error
    except (OSError, ValueError) as error:
        raise BundleError(f"the bundle in {folder} cannot be used: {error}") from error
    return manifest


def _parse(content: bytes) -> Manifest:
    fields = json.loads(content)
    if not isinstance(fields, dict):
        raise ValueError("its manifest is not a JSON object")
    if fields.get("format") not in (1, FORMAT):
        found = fields.get("format")
        raise ValueError(f"its format is {found!r} and this release reads up to {FORMAT}; upgrade latentscan")
    return Manifest.model_validate(_as_one_stage(fields) if fields["format"] == 1 else fields)


def _as_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    (stage,) = fields["stages"]
    del fields["calibration"]["other_thresholds"]
    return {name: (fields | stage)[name] for name in FORMAT_1_FIELDS}


def _as_one_stage(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 holds the fields of its only stage at the top level."""
    stage = {name: value for name, value in fields.items() if name in Stage.model_fields}
    return {name: value for name, value in fields.items() if name not in stage} | {"stages": [stage]}
