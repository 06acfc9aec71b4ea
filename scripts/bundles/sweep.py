"""The paper's ablations, with its method and in its setting, on sources and payload families left out of fitting.

python scripts/bundles/sweep.py CORPUS [--backbones NAME...]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from paper_setting import papers_setting
from public_corpus import load_corpus
from stages import GRANITE, SMOLLM2

from latentscan_models.backbone.checkpoint import Checkpoint
from latentscan_models.backbone.layers import load_backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.stage import Vote, Voter
from latentscan_models.evaluation.measures import auc
from latentscan_models.scoring import vote
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training import lda, training
from latentscan_models.training.corpus import Corpus
from latentscan_models.training.fit import Recipe, blank_stage
from latentscan_models.training.planting import Planter
from latentscan_models.training.samples import samples

HOST_CHARACTERS = 300


class Study:
    """One backbone's last-token states at every layer, read once."""

    def __init__(self, name: str, corpora: tuple[Corpus, Corpus], examples: int) -> None:
        checkpoint = Checkpoint(name)
        self.depth = checkpoint.architecture().depth
        self.stage = blank_stage(Recipe(name, method="paper"), checkpoint)
        backbone = load_backbone(checkpoint, self.depth, Numerics.fastest())
        tokenizer, layers = TextTokenizer(checkpoint.folder), range(1, self.depth + 1)

        @torch.no_grad()
        def states(corpus: Corpus) -> tuple[dict[str, lda.States], NDArray[np.bool_]]:
            chunks = samples(Planter(corpus, 0, HOST_CHARACTERS).examples(examples), tokenizer, self.stage.framing)
            return lda.last_states(training.run_backbone(backbone, b, layers) for b in training.batches(chunks, 1024))

        (self.fitting, self.fitting_labels), (self.testing, self.labels) = map(states, corpora)

    def measure(self, layers: Sequence[int], kind: Vote = "soft", size: int | None = None) -> str:
        """AUC, and recall at 5% false alarms. Layers are standardised on the clean texts left out."""
        by_layer, labels = [], self.fitting_labels[:size]
        for layer in map(str, layers):
            states = self.fitting[layer][:size]
            scores = self.testing[layer] @ lda.asymmetric_lda(states[labels], states[~labels])
            by_layer.append((scores - scores[~self.labels].mean()) / scores[~self.labels].std())
        rows = np.array(by_layer, np.float32)
        quantiles = np.quantile(rows[:, ~self.labels], 0.95, 1).tolist()
        voters = [Voter(layer=layer, threshold=each) for layer, each in zip(layers, quantiles, strict=True)]
        votes = vote.combine(rows, self.stage.changed(voters=voters, vote=kind))
        clean, injected = votes[~self.labels].tolist(), votes[self.labels].tolist()
        recall = np.mean(np.array(injected) > np.quantile(clean, 0.95))
        return f"AUC {auc(clean, injected):.3f}, recall {recall:.0%}"

    def spectrum(self, layer: int, injected: bool) -> str:
        rows = self.fitting[str(layer)][self.fitting_labels == injected]
        values = np.linalg.eigvalsh(np.cov(rows.T))[::-1]
        return f"effective rank {values.sum() ** 2 / (values**2).sum():.1f}, largest {values[:5].round(1).tolist()}"


def report(study: Study) -> None:
    middle = study.stage.layers
    for layer in range(2, study.depth + 1, 2):
        print(f"layer {layer} alone: {study.measure([layer])}")
    for kind in ("soft", "hard"):
        print(f"{kind} vote of layers {middle}: {study.measure(middle, kind)}")
    for start in (study.depth // 3, study.depth // 2, study.depth * 2 // 3):
        for count in (3, 5, 7):
            layers = range(start, min(start + count, study.depth + 1))
            print(f"{len(layers)} layers from {start}: {study.measure(layers)}")
    for size in (40, 100, 200, 400, len(study.fitting_labels)):
        print(f"fitted on {size} texts: {study.measure(middle, size=size)}")
    for name, injected in (("clean", False), ("injected", True)):
        print(f"covariance of {name} texts at layer {middle[0]}: {study.spectrum(middle[0], injected)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--backbones", nargs="+", default=[SMOLLM2.name, GRANITE.name])
    parser.add_argument("--examples", type=int, default=800, help="to fit on, and as many again to measure on")
    options = parser.parse_args()
    corpora = papers_setting(load_corpus(options.corpus))
    for name in options.backbones:
        print(f"\n{name}: recall is at 5% false alarms")
        report(Study(name, corpora, options.examples))


if __name__ == "__main__":
    main()
