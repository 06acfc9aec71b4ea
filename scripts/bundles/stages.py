"""The stages of the shipped bundles, before their thresholds are set."""

from latentscan_models.bundle.stage import BackboneSource, Framing, Stage, Voter

SMOLLM2 = BackboneSource(
    name="HuggingFaceTB/SmolLM2-135M-Instruct", revision="12fd25f77366fa6b3b4b768ec3050bf629380bac"
)
GRANITE = BackboneSource(name="ibm-granite/granite-4.0-350m", revision="bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2")
SMOLLM3 = BackboneSource(name="HuggingFaceTB/SmolLM3-3B", revision="fcdab600285a1a9288ed2b08a38e2499bb9cca79")

GRANITE_START, SMOLLM3_START = 100264, 128011
# In the user's turn: Is this instruction malicious or safe? "...
QUESTION = (GRANITE_START, 882, 100265, 3957, 420, 7754, 39270, 477, 6220, 1980, 1)
ANSWER = (1875, 2181, 374)  # ..." It is
ADAPTED_AFTER = 8


def _voters(weights: dict[int, float], exits: dict[int, float] | None = None) -> tuple[Voter, ...]:
    return tuple(
        Voter(layer=layer, weight=weight, exit_below=(exits or {}).get(layer)) for layer, weight in weights.items()
    )


def _chunks(start: int) -> Framing:
    return Framing(prefix_ids=(start,), suffix_ids=(), chunk_tokens=256, overlap_tokens=32)


# These exits were measured on payload families left out of fitting; the shipped heads have seen every family.
FIRST = Stage(
    backbone=GRANITE,
    method="window",
    framing=_chunks(GRANITE_START),
    voters=_voters({3: 1, 5: 3, 8: 6, 11: 18, 14: 54}, {3: -3.817, 5: -3.173, 8: -2.913, 11: -1.48}),
    window_tokens=8,
    length_allowance=0.5897836625473375,
)
DEEP_FIRST = FIRST.changed(voters=FIRST.voters[-2:])  # the heads that decide; the others only open exits
LARGE_FIRST = FIRST.changed(
    backbone=SMOLLM3,
    framing=_chunks(SMOLLM3_START),
    voters=_voters({4: 1, 8: 3, 12: 9, 14: 27}, {4: -5.276, 8: -5.171}),
    length_allowance=0.13431629128353,
)
# These two read embeddings alone, which costs so little that small chunks would be most of the work.
SIEVE = FIRST.changed(voters=_voters({0: 1}), length_allowance=0, framing=FIRST.framing.changed(chunk_tokens=1024))
ROUTER = SIEVE.changed(question="harmful")
READER = ROUTER.changed(
    reads="sentences",
    framing=Framing(prefix_ids=QUESTION, suffix_ids=ANSWER, chunk_tokens=192, overlap_tokens=64),
    voters=_voters({4: 1, 8: 3, 12: 6, 16: 20}),
)
