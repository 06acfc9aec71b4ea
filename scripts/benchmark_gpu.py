"""Time `Detector.score` on a GPU, from text to verdict. Random weights: no download and no service is needed."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer

from latentscan_models.backbone.checkpoint import Architecture
from latentscan_models.backbone.layers import Backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.random_weights import random_weights
from latentscan_models.bundle.manifest import Voter
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector
from latentscan_models.scoring.heads import WindowHead
from latentscan_models.text.chunks import TextTokenizer
from latentscan_models.training.corpus import written_corpus

FIELDS = ("model_type", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
SHAPES = {
    "Qwen/Qwen3-4B": ("qwen3", 2560, 9728, 32, 8, 128),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("llama", 576, 1536, 9, 3, 64),
    "ibm-granite/granite-4.0-350m": ("llama", 1024, 2048, 16, 4, 64),  # a Llama once it is loaded
    "HuggingFaceTB/SmolLM3-3B": ("smollm3", 2048, 11008, 16, 4, 128),
}
VOCABULARY = 32768


def qwen_bundle():
    """The default bundle's reader on layers 19 to 21 of Qwen3-4B, with no early exit."""
    base = Bundle.load("default")
    heads = torch.nn.ModuleDict({str(layer): WindowHead(2560, 64) for layer in (19, 20, 21)})
    source = base.manifest.backbone.model_copy(update={"name": "Qwen/Qwen3-4B"})
    manifest = base.changed(backbone=source, voters=[Voter(layer=int(layer)) for layer in heads]).manifest
    return Bundle(manifest, heads.state_dict())


def with_random_backbone(bundle, tokenizer, numerics):
    depth = bundle.manifest.layers[-1]
    config = dict(zip(FIELDS, SHAPES[bundle.manifest.backbone.name], strict=True))
    config |= {"vocab_size": 131072, "num_hidden_layers": depth}
    shape = Architecture.from_config(config)
    backbone = Backbone(shape, lambda module: random_weights(config, module, numerics.device), depth, numerics)
    # Out of reach, so that the traffic counts as clean whatever random weights make of it.
    return Detector(bundle.changed(threshold=1e9), backbone, tokenizer, early_exit=False)


def train_tokenizer(texts):
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, VOCABULARY, show_progress=False)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save(f"{folder}/tokenizer.json")
        return TextTokenizer(Path(folder))


def seconds(work, repeats):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def product_rate(numerics):
    matrix = numerics.place(torch.randn(8192, 8192))
    return 20 * 2 * 8192**3 / seconds(lambda: [matrix @ matrix for _ in range(20)][-1][0, 0].item(), 3)


def report(name, detector, documents, rate):
    tokens = sum(each.tokens for each in detector.score(documents))
    speed = tokens / seconds(lambda: detector.score(documents), 3)
    operations = sum(2 * layer.weight_count for layer in detector.backbone.layers)
    lone = documents[0][: detector.tokenizer.offsets(documents[0])[127, 1]]
    latency = seconds(lambda: detector.score([lone]), 50)
    print(
        f"| {name} | {len(detector.backbone.layers)} | {speed:,.0f} | {speed * len(documents) / tokens:,.0f} "
        f"| {speed * operations / rate:.0%} | {latency * 1000:.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundles", nargs="*", default=["default", "paper", "accurate"])
    bundles = {"Qwen3-4B shape": qwen_bundle()} | {name: Bundle.load(name) for name in parser.parse_args().bundles}
    numerics = Numerics.fastest("cuda")
    texts = [text.text for text in written_corpus().clean if text.language == "en"]
    documents = ["\n\n".join(texts[start : start + 3]) for start in range(len(texts) - 2)]
    tokenizer, rate = train_tokenizer(texts), product_rate(numerics)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {numerics.dtype}: {rate / 1e12:.0f} TFLOP/s")
    print(f"{len(documents):,} documents of {statistics.mean(map(len, documents)):,.0f} characters on average")
    print("| Model | Layers | Tokens/s | Documents/s | Of the product limit | Lone 128 tokens, ms |")
    for name, bundle in bundles.items():
        report(name, with_random_backbone(bundle, tokenizer, numerics), documents, rate)


if __name__ == "__main__":
    main()
