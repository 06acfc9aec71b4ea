"""A LlamaIndex transformation."""

import asyncio
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from llama_index.core.schema import BaseNode, ImageNode, MetadataMode, Node, TransformComponent
from pydantic import BaseModel, PrivateAttr

from latentscan import Client, Document, Scanner, Unreadable
from latentscan.adapters.guard import Action, Guard, Passed
from latentscan.client.blocking import WAIT_SECONDS
from latentscan.readers.extraction import could_instruct


class InjectionFilter(TransformComponent):
    """Drops, redacts or annotates injected nodes. If scanning is not possible it raises, and passes nothing on."""

    _guard: Guard = PrivateAttr()

    def __init__(
        self, scanner: Scanner | Client | None = None, *, action: Action = "drop", timeout: float | None = WAIT_SECONDS
    ) -> None:
        super().__init__()
        self._guard = Guard(scanner, action, timeout)

    def __call__(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        # LlamaIndex puts a node's metadata in the prompt, so that is scanned too.
        in_metadata = {index: words for index, node in enumerate(nodes) if (words := _words_in_metadata(node))}
        found = self._guard.results([*map(_document, nodes), *map(Document, in_metadata.values())])
        results = found[: len(nodes)]
        for index, result in zip(in_metadata, found[len(nodes) :], strict=True):
            if not result.clean:
                results[index] = replace(result, id=nodes[index].node_id, content_hash=None)  # not to be redacted
        decisions = self._guard.decide([node.get_content(MetadataMode.NONE) for node in nodes], results)
        return [_updated(node, passed) for node, passed in zip(nodes, decisions, strict=True) if passed]

    async def acall(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[BaseNode]:
        return await asyncio.to_thread(self, nodes)

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        """Pipelines cache by this. No two are alike, as a promotion or a review can change the answer."""
        return super().to_dict(**kwargs) | {"run": uuid.uuid4().hex}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseModel.__setstate__(self, state)  # LlamaIndex's own would call __init__ and so forget the arguments


def _document(node: BaseNode) -> Document | Unreadable:
    media = (node.image_resource, node.audio_resource, node.video_resource) if isinstance(node, Node) else ()
    if isinstance(node, ImageNode) or any(media):
        return Unreadable(id=node.node_id, error="Pictures, sound and video are not read.")
    return Document(node.get_content(MetadataMode.NONE), node.node_id)


def _words_in_metadata(node: BaseNode) -> str:
    shown = ((key, str(value)) for key, value in node.metadata.items() if key not in node.excluded_llm_metadata_keys)
    return "\n".join(f"{key}: {value}" for key, value in shown if could_instruct(key) or could_instruct(value))


def _updated(node: BaseNode, passed: Passed) -> BaseNode:
    copy = node.model_copy()
    copy.metadata = node.metadata | passed.notes
    copy.excluded_llm_metadata_keys = list(dict.fromkeys([*node.excluded_llm_metadata_keys, *passed.notes]))
    copy.excluded_embed_metadata_keys = list(dict.fromkeys([*node.excluded_embed_metadata_keys, *passed.notes]))
    if passed.text != node.get_content(MetadataMode.NONE):
        copy.set_content(passed.text)
        copy.embedding = None  # it was of the old text
    return copy
