"""A LlamaIndex transformation."""

import asyncio
import uuid
from collections.abc import Sequence
from typing import Any

from llama_index.core.ingestion.pipeline import get_transformation_hash
from llama_index.core.schema import BaseNode, ImageNode, MetadataMode, Node, TransformComponent
from pydantic import BaseModel, PrivateAttr

from latentscan import Client, Scanner
from latentscan.adapters.documents import Given
from latentscan.adapters.guard import Action, Guard, Passed
from latentscan.adapters.llamaindex_runs import Call, Journals
from latentscan.client.blocking import WAIT_SECONDS
from latentscan.document import Kind


class InjectionFilter(TransformComponent):
    """Drops, redacts or annotates injected nodes. If scanning is not possible it raises, and passes nothing on."""

    _guard: Guard = PrivateAttr()
    _journals: Journals = PrivateAttr(default_factory=Journals)
    _next_call: uuid.UUID = PrivateAttr(default_factory=uuid.uuid4)

    def __init__(
        self,
        scanner: Scanner | Client | None = None,
        *,
        action: Action = "drop",
        timeout: float | None = WAIT_SECONDS,
        kind: Kind | None = None,
    ) -> None:
        super().__init__()
        self._guard = Guard(scanner, action, timeout, kind)

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        call = Call(get_transformation_hash(nodes, self), passed=[], not_clean=[])
        self._next_call = uuid.uuid4()
        decisions: Sequence[Passed | None] = [None] * len(nodes)
        try:
            decisions = self._guard.decide([_given(node) for node in nodes])
        finally:
            for node, passed in zip(nodes, decisions, strict=True):
                for id in filter(None, [node.node_id, node.ref_doc_id]):
                    if passed:
                        call.passed.append(id)
                    if not (passed and passed.clean):
                        call.not_clean.append(id)
            self._journals.write(call)
        return [_updated(node, passed) for node, passed in zip(nodes, decisions, strict=True) if passed]

    async def acall(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        return await asyncio.to_thread(self, nodes)

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        """Pipelines cache by this. It differs for each call, as a promotion or a review can change the answer."""
        return super().to_dict(**kwargs) | {"call": self._next_call.hex}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseModel.__setstate__(self, state)  # LlamaIndex's own would call __init__ and so forget the arguments
        self._next_call = uuid.uuid4()


def _given(node: BaseNode) -> Given:
    media = (node.image_resource, node.audio_resource, node.video_resource) if isinstance(node, Node) else ()
    error = "Pictures, sound and video are not read." if isinstance(node, ImageNode) or any(media) else None
    text = node.get_content(MetadataMode.NONE)
    return Given(text, node.node_id, node.metadata, node.excluded_llm_metadata_keys, error)


def _updated(node: BaseNode, passed: Passed) -> BaseNode:
    copy = node.model_copy()
    copy.metadata = passed.noted(node.metadata)
    copy.excluded_llm_metadata_keys = list(dict.fromkeys([*node.excluded_llm_metadata_keys, *passed.notes]))
    copy.excluded_embed_metadata_keys = list(dict.fromkeys([*node.excluded_embed_metadata_keys, *passed.notes]))
    if passed.text != node.get_content(MetadataMode.NONE):
        copy.set_content(passed.text)
        copy.embedding = None  # it was of the old text
    return copy
