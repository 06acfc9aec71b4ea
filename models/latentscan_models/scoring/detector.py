"""The one scoring path: undo disguises, put each question to its stages in turn, vote."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Self

import torch

from latentscan_models.assessment import QUESTIONS, Assessment
from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.lanes import keep_to_cpu_quota
from latentscan_models.backbone.layers import Backbone, load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.stage import BackboneSource
from latentscan_models.bundle.weights import Bundle
from latentscan_models.errors import BundleError
from latentscan_models.pausing import Pausing, Result, finished
from latentscan_models.scorer import Step
from latentscan_models.scoring.findings import Chunk, Findings, ScoredChunk
from latentscan_models.scoring.forward import Runner, SharedStates
from latentscan_models.scoring.groups import Group, prepared
from latentscan_models.scoring.handover import doubtful_runs, hand_on
from latentscan_models.scoring.heads import load_heads
from latentscan_models.scoring.verdict import assess
from latentscan_models.scoring.vote import Scores
from latentscan_models.text.chunks import frame, plan_batches
from latentscan_models.text.tokens import TextTokenizer

# Texts go through the stages in groups, large enough that what reaches a later stage still fills a batch.
CPU_GROUP_CHARACTERS, GPU_GROUP_CHARACTERS = 2**17, 2**19
PREPARING_STEP_SECONDS = 0.25


@dataclass(frozen=True)
class Model:
    backbone: Backbone
    tokenizer: TextTokenizer


class Detector:
    def __init__(
        self, bundle: Bundle, models: Mapping[BackboneSource, Model], *, early_exit: bool = True, screens: bool = True
    ) -> None:
        """Without `screens`, the stages that only choose what the next one reads are skipped, and it reads it all."""
        self.bundle, self.manifest, self.models = bundle, bundle.manifest, models
        self._rules = self.manifest if early_exit else self.manifest.without_exits()
        self._chains = [
            numbers if screens else numbers[len(self.manifest.screens(question)) :]
            for question in QUESTIONS
            if (numbers := self.manifest.asking(question))
        ]
        self.runners = []
        for number, stage in enumerate(self._rules.stages):
            backbone = models[stage.backbone].backbone.adapted(bundle.adapter(number), stage.layers[-1])
            heads = load_heads(bundle, number)
            if any(len(next(head.parameters())) != backbone.width for head in heads.values()):
                raise BundleError(f"the heads of {self.manifest.version} do not fit {stage.backbone.name}")
            self.runners.append(Runner(stage, backbone, heads))
        self.device = str(self.runners[0].backbone.numerics.device)
        self._group_characters = GPU_GROUP_CHARACTERS if self.runners[0].on_gpu else CPU_GROUP_CHARACTERS

    @classmethod
    def load(
        cls,
        name_or_folder: str | os.PathLike[str] = "default",
        *,
        device: str = "auto",
        early_exit: bool = True,
        reuse: "Detector | None" = None,
    ) -> Self:
        return cls.of(Bundle.load(name_or_folder), Numerics.fastest(device), early_exit=early_exit, reuse=reuse)

    @classmethod
    def of(
        cls, bundle: Bundle, numerics: Numerics, *, early_exit: bool = True, reuse: "Detector | None" = None
    ) -> Self:
        """Load the bundle's backbones, but for those that `reuse` holds."""
        keep_to_cpu_quota()
        models = {}
        for source in bundle.manifest.backbones:
            depth, known = bundle.unadapted_depth(source), reuse.models.get(source) if reuse else None
            if known and known.backbone.numerics == numerics and len(known.backbone.layers) >= depth:
                models[source] = known
            else:
                checkpoint = Checkpoint(source.name, source.revision)
                models[source] = Model(load_backbone(checkpoint, depth, numerics), TextTokenizer(checkpoint.folder))
        return cls(bundle, models, early_exit=early_exit, screens=early_exit)

    def prepare(self) -> None:
        """Make every layer ready now, which otherwise waits for the first text that reaches it."""
        for chain in self._chains:
            for number in chain:
                self.runners[number].prepare()

    def scan(self, texts: Sequence[str], beside: "Detector | None" = None) -> Iterator[Step]:
        """Read each text whole, a batch a step. `beside` reads them too, from the same states where it can."""
        for preparing in self._groups(texts):
            group = yield from _with_steps(preparing)
            # A long text's states would not fit in memory.
            shared: SharedStates | None = {} if beside and group.characters <= self._group_characters else None
            ours = self._assessed((yield from self._read(group, group.characters, shared)))
            theirs = beside._assessed((yield from beside._read(group, 0, shared))) if beside else {}
            yield Step(0, ours, theirs)

    def score(self, texts: Sequence[str]) -> list[Assessment]:
        return [assessment for step in self.scan(texts) for assessment in step.finished.values()]

    def read(self, texts: Sequence[str], progress: Callable[[int], None] = lambda characters: None) -> list[Findings]:
        """Each text's head outputs, for calibration to try thresholds on."""
        found: list[Findings] = []

        def steps() -> Iterator[Step]:
            for group in map(finished, self._groups(texts)):
                found.extend((yield from self._read(group, group.characters, None)).values())

        for step in steps():
            progress(step.characters)
        return found

    def shares_forward_pass(self, other: "Detector") -> bool:
        """Whether the other runs the same layers on the same chunks, and can leave wherever this one can."""
        if len(self.runners) < len(other.runners):
            return False
        return all(
            ours.backbone is theirs.backbone
            and ours.stage.framing == theirs.stage.framing
            and set(ours.stage.layers) >= set(theirs.stage.layers)
            and ours.stage.exits.keys() <= theirs.stage.exits.keys()
            for ours, theirs in zip(self.runners, other.runners, strict=False)
        )

    def _assessed(self, findings: Mapping[int, Findings]) -> dict[int, Assessment]:
        return {index: assess(each, self._rules) for index, each in findings.items()}

    def _groups(self, texts: Sequence[str]) -> Iterator[Pausing[Group]]:
        plan = plan_batches([len(text) for text in texts], self._group_characters)
        groups = [prepared(texts, indexes, self._tokenizer(self._chains[0][0])) for indexes in plan]
        if not self.runners[0].on_gpu or len(groups) < 2:
            yield from groups
            return
        with ThreadPoolExecutor(1) as pool:  # the next group is prepared while the GPU works on this one
            coming = pool.submit(finished, groups[0])
            for following in groups[1:]:
                ready, coming = coming, pool.submit(finished, following)
                yield _awaited(ready)
            yield _awaited(coming)

    def _read(
        self, group: Group, characters: int, shared: SharedStates | None
    ) -> Generator[Step, None, dict[int, Findings]]:
        """The steps count `characters` between them."""
        findings = {index: Findings() for index in group.indexes}
        for chain in self._chains:
            encoded = yield from _with_steps(group.encoded(self._tokenizer(chain[0])))
            slabs = group.slabs(encoded, self._rules.stages[chain[0]].framing)
            if chain is self._chains[0]:
                for whole, tokens in zip(group.wholes, encoded, strict=True):
                    findings[whole.text_index].tokens += len(tokens.ids)
            unread = sum(map(len, slabs))
            for slab in slabs:
                for count in self._through(chain, slab, findings, shared):
                    counted = characters * count // max(unread, 1)
                    characters, unread = characters - counted, unread - count
                    yield Step(counted)
        if characters:  # of texts that have no tokens
            yield Step(characters)
        return findings

    def _through(
        self, chain: Sequence[int], chunks: list[Chunk], findings: Mapping[int, Findings], shared: SharedStates | None
    ) -> Iterator[int]:
        """Take chunks through one question's stages. Yields after each batch how many of them it read."""
        for position, number in enumerate(chain):
            stage, scored = self._rules.stages[number], list[ScoredChunk]()
            for outputs in _batches(self.runners[number], chunks, shared):
                scored += map(ScoredChunk, chunks[len(scored) : len(scored) + len(outputs)], outputs)
                yield 0 if position else len(outputs)
            for each in scored:
                findings[each.chunk.excerpt.text_index].by_stage.setdefault(number, []).append(each)
            if stage.doubt:
                following, tokenizer = self._rules.stages[chain[position + 1]], self._tokenizer(chain[position + 1])
                stretches = hand_on(doubtful_runs(scored, stage, stage.doubt), stage, following, tokenizer)
                chunks = [chunk for stretch in stretches for chunk in stretch.cut(following.framing)]

    def _tokenizer(self, number: int) -> TextTokenizer:
        return self.models[self._rules.stages[number].backbone].tokenizer


def _with_steps(work: Pausing[Result]) -> Generator[Step, None, Result]:
    """Most of the work's pauses come too soon to be worth one."""
    due = time.monotonic() + PREPARING_STEP_SECONDS
    try:
        while True:
            next(work)
            if time.monotonic() >= due:
                yield Step(0)
                due = time.monotonic() + PREPARING_STEP_SECONDS
    except StopIteration as end:
        result: Result = end.value
        return result


def _awaited(future: Future[Result]) -> Pausing[Result]:
    while not wait([future], PREPARING_STEP_SECONDS).done:
        yield
    return future.result()


def _batches(runner: Runner, chunks: Sequence[Chunk], shared: SharedStates | None) -> Iterator[list[Scores]]:
    """Each batch's outputs, in order. A GPU is kept a batch ahead; out of memory, batches are halved."""
    framed = [frame(chunk.ids, runner.stage.framing) for chunk in chunks]
    plan = deque(plan_batches([len(ids) for ids in framed], runner.batch_tokens))
    started: deque[Callable[[], list[Scores]]] = deque()
    while plan:
        batch = plan.popleft()
        try:
            started.append(runner.start(framed[batch.start : batch.stop], shared))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            tokens = sum(len(framed[index]) for index in batch)
            runner.batch_tokens = min(runner.batch_tokens, tokens // 2)
            plan.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
        if len(started) > (1 if runner.on_gpu else 0):
            yield started.popleft()()
    for outputs in started:
        yield outputs()
