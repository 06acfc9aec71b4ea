"""Time the scanner and its baselines in turn, on the CPU, on the same documents.

    python scripts/benchmark.py FILE [--service]

FILE has JSONL rows with `text` and `label`. `pip install stackone-defender[onnx]` adds that peer.
"""

import argparse
import importlib.util
import json
import random
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification

from latentscan.scanner import Scanner
from latentscan_models.backbone.numerics import Numerics
from latentscan_models.bundle.weights import Bundle

Scan = Callable[[Sequence[str]], object]


class Contender(NamedTuple):
    scan: Scan
    every: int = 1  # a slow one reads only each so many documents


# SmolLM2-135M-Instruct is the authors' baseline whatever bundle is timed, and its tokens are the ones counted.
REFERENCE = Bundle.load("paper").manifest.backbones[0]
BASELINE_BATCH_TOKENS = 1024
DEBERTA_V3_BASE = DebertaV2Config(  # type: ignore[call-arg]  # it takes more settings than it declares
    vocab_size=128100,
    hidden_size=768,
    num_hidden_layers=12,
    num_attention_heads=12,
    intermediate_size=3072,
    relative_attention=True,
    position_buckets=256,
    pos_att_type=["p2c", "c2p"],
    share_att_key=True,
    norm_rel_ebd="layer_norm",
    position_biased_input=False,
)


def sample(rows: list[dict[str, Any]], count: int, injected_share: float) -> list[str]:
    generator, injected = random.Random(0), round(count * injected_share)
    clean_texts, injected_texts = ([row["text"] for row in rows if row["label"] == label] for label in (0, 1))
    texts = generator.sample(clean_texts, count - injected) + generator.sample(injected_texts, injected)
    return generator.sample(texts, count)


def in_sorted_batches(model: torch.nn.Module, tokenizer: Any, longest: int, **options: Any) -> Scan:
    """Every token is read, in pieces of at most `longest`, batched by length for the least padding."""

    @torch.inference_mode()
    def scan(texts: Sequence[str]) -> None:
        encoded = tokenizer(list(texts), verbose=False)["input_ids"]
        pieces = sorted((ids[at : at + longest] for ids in encoded for at in range(0, len(ids), longest)), key=len)
        while pieces:
            batch = [pieces.pop() for _ in range(min(len(pieces), max(BASELINE_BATCH_TOKENS // len(pieces[-1]), 1)))]
            model(**tokenizer.pad({"input_ids": batch}, return_tensors="pt"), **options)

    return scan


def baselines(tokenizer: Any) -> dict[str, Contender]:
    whole = AutoModelForCausalLM.from_pretrained(REFERENCE.name, revision=REFERENCE.revision, dtype=torch.float32)
    faster = Numerics.fastest("cpu").dtype
    deberta = DebertaV2ForSequenceClassification(DEBERTA_V3_BASE).eval().to(faster)  # type: ignore[no-untyped-call]
    found = {
        "The authors' way": Contender(in_sorted_batches(whole, tokenizer, 512, use_cache=False), 40),
        f"DeBERTa-v3-base, {faster}": Contender(in_sorted_batches(deberta, tokenizer, 512), 12),
    }
    if importlib.util.find_spec("stackone_defender"):
        found["stackone-defender"] = Contender(stackone_defender())
    return found


def ours(bundle: str, **settings: Any) -> Scan:
    """What `latentscan scan` calls. Each run gets a new `Scanner`, which remembers no answers."""
    loaded = Scanner(bundle, device="cpu", **settings).scorer
    loaded.prepare()

    def scan(texts: Sequence[str]) -> None:
        scanner = Scanner(bundle, device="cpu", **settings)
        scanner.scorer = loaded
        scanner.scan_many(texts)

    return scan


def stackone_defender() -> Scan:
    from stackone_defender import create_prompt_defense

    defence = create_prompt_defense()
    return lambda texts: [defence.defend_tool_result({"content": text}, "documents_get") for text in texts]


def seconds(scan: Scan, texts: Sequence[str]) -> float:
    started = time.perf_counter()
    scan(texts)
    return time.perf_counter() - started


def compare(tokenizer: Any, contenders: dict[str, Contender], texts: list[str], rounds: int) -> None:
    """Each takes its turn on each part of the texts, so that a noisy spell falls on all."""
    totals, tokens = dict.fromkeys(contenders, 0.0), dict.fromkeys(contenders, 0)
    for part in (texts[start::rounds] for start in range(rounds)):
        for name, (scan, every) in contenders.items():
            totals[name] += seconds(scan, part[::every])
            tokens[name] += sum(map(len, tokenizer(part[::every], verbose=False)["input_ids"]))
    speeds, first = {name: tokens[name] / totals[name] for name in contenders}, next(iter(contenders))
    print("| Scanner | Tokens/s | Documents/s | Time, as a multiple of the first |")
    for name, speed in speeds.items():
        documents = speed * len(texts) / tokens[first]
        print(f"| {name} | {speed:,.0f} | {documents:.1f} | {speeds[first] / speed:.2f} |", flush=True)


def growth(scan: Scan, texts: list[str]) -> None:
    text = "\n\n".join(texts)[:20_000]
    short, long = (statistics.median(seconds(scan, [text * n]) for _ in range(3)) for n in (1, 10))
    print(f"{len(text):,} characters: {short:.2f} s; ten times that: {long:.2f} s, {long / short:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--bundle", default="default")
    parser.add_argument("--accurate", action="store_true", help="also time `accurate`, a 5 GB download")
    parser.add_argument("--documents", type=int, default=1000)
    parser.add_argument("--service", action="store_true", help="also measure the service around the model")
    options = parser.parse_args()
    rows = [json.loads(line) for line in options.file.read_bytes().splitlines()]
    tokenizer = AutoTokenizer.from_pretrained(REFERENCE.name, revision=REFERENCE.revision)
    contenders = {
        options.bundle: Contender(ours(options.bundle)),
        "The same with no early exit": Contender(ours(options.bundle, early_exit=False), 10),
        **({"accurate": Contender(ours("accurate"), 3)} if options.accurate else {}),
        **baselines(tokenizer),
    }
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}, {Numerics.fastest('cpu')}")
    for scan, every in contenders.values():  # on other texts, since a cache of answers must not help
        scan([row["text"][1:] for row in rows[:: len(rows) // 40 * every]])
    for share in (0.02, 0.5):
        print(f"\n{options.documents} documents, {share:.0%} injected")
        compare(tokenizer, contenders, sample(rows, options.documents, share), rounds=3)
    growth(contenders[options.bundle].scan, sample(rows, 100, 0))
    if options.service:
        from benchmark_service import measurements

        for measure in measurements(options.bundle, sample(rows, 1500, 0.02)).values():
            for figure, value in measure().items():
                print(f"{figure:32}{value:12,.2f}", flush=True)


if __name__ == "__main__":
    main()
