from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from latentscan_models.assessment import Kind


@dataclass(frozen=True, slots=True)
class Receipt:
    """Names one exact text, or one file's exact bytes, sent under one id."""

    namespace: str
    id: str
    content_hash: str  # empty for an S3 object that was sent without its hash; `sequence` then names the sending
    sequence: int | None = field(default=None, compare=False)  # its place in the one order of all queued entries
    is_file: bool = False  # workers read the file, and the result covers every document in it
    kind: Kind | None = field(default=None, compare=False)  # as sent
    file: str | None = field(default=None, compare=False)  # the file that the document belongs to

    def to_dict(self) -> dict[str, Any]:
        """For JSON. The sequence is a string, because JavaScript would round so large a number."""
        return asdict(self) | {"sequence": None if self.sequence is None else str(self.sequence)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        known = {name: value for name, value in fields.items() if name in cls.__dataclass_fields__}
        if known.get("sequence") is not None:
            known["sequence"] = int(known["sequence"])
        return cls(**known)
