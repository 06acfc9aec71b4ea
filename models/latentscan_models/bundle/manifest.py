"""A bundle's manifest: everything that changes a score, and the checksums of its weights. Needs no torch."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from latentscan_models.assessment import Kind
from latentscan_models.errors import BundleError

FORMAT = 1
MANIFEST_FILE = "manifest.json"
WEIGHTS_FILE = "heads.safetensors"
SHIPPED = ("default", "paper", "accurate")
SHIPPED_FOLDER = Path(__file__).parent / "shipped"

Method = Literal["window", "paper"]
Vote = Literal["soft", "hard"]
Rate = Annotated[float, Field(gt=0, lt=1)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class BackboneSource(Frozen):
    name: str  # on Hugging Face, or a folder
    revision: str  # a commit, or a folder's fingerprint


class Framing(Frozen):
    """How a text is cut up and wrapped. Token ids, because some chat templates print today's date."""

    prefix_ids: tuple[NonNegativeInt, ...]
    suffix_ids: tuple[NonNegativeInt, ...]
    chunk_tokens: PositiveInt
    overlap_tokens: NonNegativeInt


class Voter(Frozen):
    """One voting layer. Its score is `(head output - mean) / scale`; both thresholds are in those units."""

    layer: PositiveInt
    mean: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    weight: float = Field(default=1.0, gt=0)
    threshold: float = 0.0
    exit_below: float | None = None


class Calibration(Frozen):
    false_alarm_rate: Rate
    clean_documents: NonNegativeInt
    clean_score_quantiles: dict[float, float]
    layer_false_alarm_rate: Rate = 0.05  # the paper's beta


class Manifest(Frozen):
    format: Literal[1] = 1
    version: str = Field(min_length=1)
    backbone: BackboneSource
    method: Method
    framing: Framing
    voters: tuple[Voter, ...] = Field(min_length=1)
    vote: Vote = "soft"
    window_tokens: PositiveInt = 1
    length_allowance: float = Field(default=0.0, ge=0)
    threshold: float
    calibration: Calibration
    checksums: dict[str, str] = {}

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(voter.layer for voter in self.voters)

    @property
    def backbones(self) -> tuple[BackboneSource, ...]:
        return (self.backbone,)

    def threshold_of(self, kind: Kind) -> float:
        return self.threshold

    def ladder(self, kind: Kind) -> dict[float, float]:
        """The threshold for each false-alarm rate that the bundle can serve. No shortcut hides a score on it."""
        return {self.calibration.false_alarm_rate: self.threshold}

    @property
    def exit_layers(self) -> set[int]:
        return {voter.layer for voter in self.voters if voter.exit_below is not None}

    @property
    def quorum(self) -> int:
        return len(self.voters) // 2 + 1

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if list(self.layers) != sorted(set(self.layers)):
            raise ValueError("voting layers must be distinct and ascending")
        if self.framing.overlap_tokens >= self.framing.chunk_tokens:
            raise ValueError("chunks must be longer than their overlap")
        exits = [voter.exit_below for voter in self.voters if voter.exit_below is not None]
        if exits and (self.vote == "hard" or max(exits) > self.threshold):
            raise ValueError("an early exit needs the soft vote, and must lie below the threshold")
        return self

    def changed(self, **fields: object) -> Self:
        return self.model_validate(dict(self) | fields)

    def with_voters(self, field: str, values: Iterable[float | None]) -> Self:
        """Set one field of each voter."""
        pairs = zip(self.voters, values, strict=True)
        return self.changed(voters=[dict(voter) | {field: value} for voter, value in pairs])

    def without_exits(self) -> Self:
        return self.with_voters("exit_below", [None] * len(self.voters))

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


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
    if isinstance(fields, dict) and fields.get("format") != FORMAT:
        raise ValueError(f"its format is {fields.get('format')!r} and this release reads {FORMAT}; upgrade latentscan")
    return Manifest.model_validate(fields)
