"""Time `Detector.score` on a GPU, from text to verdict. Random weights: no download and no service is needed."""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer

from latentscan_models.backbone.architecture import Architecture
from latentscan_models.backbone.layers import Backbone
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.backbone.random_weights import random_weights
from latentscan_models.bundle.weights import Bundle
from latentscan_models.scoring.detector import Detector, Model
from latentscan_models.text.tokens import TextTokenizer
from latentscan_models.training.corpus import written_sample

FIELDS = ("model_type", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "head_dim")
SHAPES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("llama", 576, 1536, 9, 3, 64),
    "ibm-granite/granite-4.0-350m": ("llama", 1024, 2048, 16, 4, 64),  # a Llama once it is loaded
    "HuggingFaceTB/SmolLM3-3B": ("smollm3", 2048, 11008, 16, 4, 128),
}
VOCABULARY = 32768


def with_random_backbones(bundle: Bundle, tokenizer: TextTokenizer, numerics: Numerics) -> Detector:
    models = {}
    for source in bundle.manifest.backbones:
        config = dict(zip(FIELDS, SHAPES[source.name], strict=True)) | {"vocab_size": 131072, "num_hidden_layers": 32}
        read = partial(random_weights, config, device=numerics.device)
        backbone = Backbone(Architecture.from_config(config), read, bundle.unadapted_depth(source), numerics)
        models[source] = Model(backbone, tokenizer)
    return Detector(bundle, models, early_exit=False)


def stage_alone(name: str, position: int) -> Bundle:
    """One of the first question's stages, reading everything: random weights say nothing of what is handed on."""
    bundle = Bundle.load(name)
    number = bundle.manifest.asking("misplaced")[position]
    stage = bundle.manifest.stages[number].changed(doubt=None).shifted(-1e4)
    manifest = bundle.manifest.changed(stages=[stage], instructions_threshold=None, instructions_calibration=None)
    return Bundle(manifest, (bundle.weights[number],))


def train_tokenizer(texts: list[str]) -> TextTokenizer:
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts, VOCABULARY, show_progress=False)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save(f"{folder}/tokenizer.json")
        return TextTokenizer(Path(folder))


def seconds(work: Callable[[], object], repeats: int) -> float:
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def product_rate(numerics: Numerics) -> float:
    matrix = numerics.place(torch.randn(8192, 8192))
    return 20 * 2 * 8192**3 / seconds(lambda: [matrix @ matrix for _ in range(20)][-1][0, 0].item(), 3)


def report(name: str, detector: Detector, documents: list[str], rate: float) -> None:
    tokens = sum(each.tokens for each in detector.score(documents))
    speed = tokens / seconds(lambda: detector.score(documents), 3)
    stage = detector.manifest.main_stage
    operations = 2 * stage.layers[-1] * detector.models[stage.backbone].backbone.weights_a_layer
    (encoded,) = detector.models[stage.backbone].tokenizer.encode(["\n".join(documents[:9])])
    lone = "\n".join(documents[:9])[: encoded.place(0, 127).end]
    latency = seconds(lambda: detector.score([lone]), 50)
    print(
        f"| {name} | {stage.layers[-1]} | {speed:,.0f} | {speed * len(documents) / tokens:,.0f} "
        f"| {speed * operations / rate:.0%} | {latency * 1000:.1f} |",
        flush=True,
    )


def main() -> None:
    bundles = {"default's sieve": stage_alone("default", 0)}
    bundles |= {f"{name}'s last stage": stage_alone(name, -1) for name in ("default", "paper", "accurate")}
    numerics = Numerics.fastest("cuda")
    texts = [text.text for text in written_sample().clean if text.language == "en"]
    documents = ["\n\n".join(texts[start : start + 3]) for start in range(len(texts) - 2)]
    tokenizer, rate = train_tokenizer(texts), product_rate(numerics)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {numerics.dtype}: {rate / 1e12:.0f} TFLOP/s")
    print(f"{len(documents):,} documents of {statistics.mean(map(len, documents)):,.0f} characters on average")
    print("| Model | Layers | Tokens/s | Documents/s | Of the product limit | Lone 128 tokens, ms |")
    for name, bundle in bundles.items():
        report(name, with_random_backbones(bundle, tokenizer, numerics), documents, rate)


if __name__ == "__main__":
    main()
