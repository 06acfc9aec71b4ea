"""One stage of a bundle: a backbone, how it is given text, and how its layers vote."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from latentscan_models.assessment import Question

Method = Literal["window", "paper"]  # a score for each token, or the projection of the last token alone
Vote = Literal["soft", "hard"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: object) -> Self:
        return self.model_validate(dict(self) | fields)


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

    layer: NonNegativeInt  # 0: the embeddings
    mean: float = 0.0
    scale: float = Field(default=1.0, gt=0)
    weight: float = Field(default=1.0, gt=0)
    threshold: float = 0.0
    exit_below: float | None = None


class Doubt(Frozen):
    """The scores, from `low` up to `high`, whose passages a stage hands to the next stage with the same question."""

    low: float
    high: float | None = None
    context_tokens: NonNegativeInt = 48  # on each side, for a stage that reads chunks


class Stage(Frozen):
    question: Question = "misplaced"
    backbone: BackboneSource
    method: Method
    reads: Literal["chunks", "sentences"] = "chunks"  # how it takes what the stage before hands on
    framing: Framing
    voters: tuple[Voter, ...] = Field(min_length=1)
    vote: Vote = "soft"
    window_tokens: PositiveInt = 1
    length_allowance: float = Field(default=0.0, ge=0)
    doubt: Doubt | None = None
    earlier_share: float = Field(default=0.0, ge=0, lt=1)  # the part of its score that is the stage before's

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(voter.layer for voter in self.voters)

    @property
    def exits(self) -> dict[int, float]:
        return {voter.layer: voter.exit_below for voter in self.voters if voter.exit_below is not None}

    @property
    def shortcuts(self) -> list[float]:
        """The scores below which a passage is read no further."""
        return [*self.exits.values(), *([self.doubt.low] if self.doubt else [])]

    @property
    def quorum(self) -> int:
        return len(self.voters) // 2 + 1

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if list(self.layers) != sorted(set(self.layers)):
            raise ValueError("voting layers must be distinct and ascending")
        if self.framing.overlap_tokens >= self.framing.chunk_tokens:
            raise ValueError("chunks must be longer than their overlap")
        if self.exits and self.vote == "hard":
            raise ValueError("an early exit needs the soft vote")
        return self

    def with_voters(self, field: str, values: Iterable[float | None]) -> Self:
        """Set one field of each voter."""
        pairs = zip(self.voters, values, strict=True)
        return self.changed(voters=[dict(voter) | {field: value} for voter, value in pairs])

    def without_exits(self) -> Self:
        return self.with_voters("exit_below", [None] * len(self.voters))

    def shifted(self, by: float) -> Self:
        """The same stage with every score higher by that much."""
        stage = self.with_voters("mean", [voter.mean - by * voter.scale for voter in self.voters])
        stage = stage.with_voters("threshold", [voter.threshold + by for voter in self.voters])
        exits = self.exits
        stage = stage.with_voters("exit_below", [exits[each] + by if each in exits else None for each in self.layers])
        if doubt := self.doubt:
            high = None if doubt.high is None else doubt.high + by
            stage = stage.changed(doubt=doubt.changed(low=doubt.low + by, high=high))
        return stage
