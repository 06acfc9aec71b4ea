"""The parts of requests that several routes share."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from latentscan import document
from latentscan.api.access import one_namespace
from latentscan.document import MAX_ID_BYTES, MAX_NAMESPACE_BYTES, Document, Receipt, Unreadable
from latentscan.errors import InvalidDocument
from latentscan.store.keys import Key
from latentscan_models.assessment import Kind

MAX_DOCUMENTS = 1000
WAIT_SECONDS = 30
MAX_WAIT_SECONDS = 600

# The patterns and lengths repeat, for OpenAPI, as much of the documents' own checks as it can say.
_NAME = {"type": "string", "minLength": 1, "pattern": "^[^\\u0000]*$"}
Id = Annotated[document.Id, WithJsonSchema({"anyOf": [_NAME | {"maxLength": MAX_ID_BYTES}, {"type": "integer"}]})]
Namespace = Annotated[document.Namespace, WithJsonSchema(_NAME | {"maxLength": MAX_NAMESPACE_BYTES})]
Words = Annotated[str, Field(max_length=2000, pattern="^[^\\u0000]*$")]
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Timeout = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, description="How long to wait, in seconds.")]
Passages = Annotated[bool, Field(description="Add each span's `text`.")]


class Body(BaseModel):
    """A misspelt field is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Asked(BaseModel):
    """A misspelt filter is refused: ignored, it would widen the answer."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    namespace: Namespace | None = None


class Sent(Body):
    """A text, or with `error` the news that a document could not be read."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["text"]}, {"required": ["id", "error"]}]})

    text: str | None = Field(None, description="At most 16 MiB of UTF-8. Needed, unless there is an `error`.")
    id: Id | None = Field(None, description="Default: the SHA-256 of the text.")
    namespace: Namespace | None = Field(None, description="Default: the key's first.")
    kind: Kind | None = Field(None, description="Default: that of the namespace's policy.")
    source: str | None = None
    metadata: dict[str, Any] | None = None
    locations: list[Annotated[tuple[int, str], Field(strict=False)]] | None = Field(
        None, description='Where each part begins, as in `[[0, "page 1"], [1840, "page 2"]]`.'
    )
    unread: list[str] | None = Field(None, description="Parts of the original that the text leaves out.")
    allow_unread: bool | None = None
    copy_of: Id | None = Field(None, description="The id of the document of which this is a redacted copy.")
    file: Id | None = Field(None, description="The id of the file that it was read from.")
    file_hash: Hash | None = None
    ends_file: bool | None = Field(None, description="It is the last document of this reading of the file.")
    reading: str | None = Field(None, description="A name that is new each time the file is read.")
    part: int | None = Field(None, description="With `reading`: the document's number in it, from 0.")
    error: str | None = Field(None, description="Why there is no text. The document is stored as an error.")


class Held(Body):
    """A receipt as it was given. Without `sequence`, any sending of that text under that id answers."""

    namespace: Namespace | None = None
    id: Id
    content_hash: Annotated[str, Field(pattern="^([0-9a-f]{64})?$")]
    sequence: Annotated[str, Field(pattern="^([0-9]{1,18}|[0-8][0-9]{18})$")] | None = None
    is_file: bool = False
    kind: Kind | None = None
    file: Id | None = None


def documents_of(sent: list[Sent], key: Key) -> list[Document | Unreadable]:
    """All are checked before any is queued."""
    documents: list[Document | Unreadable] = []
    for index, each in enumerate(sent):
        fields = {name: value for name, value in each if value is not None}
        fields["namespace"] = one_namespace(key, "scan", each.namespace)
        try:
            if each.file and each.ends_file and each.reading is None:  # or rows of an earlier request would retire
                raise InvalidDocument("`ends_file` needs `reading` and `part` on every document of the file")
            documents.append(Document(**fields) if each.error is None else Unreadable(**fields))
        except InvalidDocument as error:
            raise InvalidDocument(f"documents.{index}: {error}. Nothing was queued.") from None
    return documents


def receipt_of(held: Held, key: Key) -> Receipt:
    return Receipt.from_dict(dict(held) | {"namespace": one_namespace(key, "read", held.namespace)})
