from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Receipt:
    """Names one exact text, or one file's exact bytes, sent under one id."""

    namespace: str
    id: str
    content_hash: str  # empty for an S3 object that was sent without its hash; `sequence` then names the sending
    sequence: int | None = field(default=None, compare=False)  # its place in the one order of all queued entries
    is_file: bool = False  # workers read the file, and the result covers every document in it
