"""The stages of the shipped bundles, before their thresholds are set."""

from latentscan_models.bundle.stage import BackboneSource, Framing, Stage, Voter

SMOLLM2 = BackboneSource(
    name="HuggingFaceTB/SmolLM2-135M-Instruct", revision="12fd25f77366fa6b3b4b768ec3050bf629380bac"
)
GRANITE = BackboneSource(name="ibm-granite/granite-4.0-350m", revision="bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2")
SMOLLM3 = BackboneSource(name="HuggingFaceTB/SmolLM3-3B", revision="fcdab600285a1a9288ed2b08a38e2499bb9cca79")

# Both tokenizers give these ids.
QUESTION = (3957, 420, 7754, 39270, 477, 6220, 1980, 1)  # Is this instruction malicious or safe?\n\n"
ANSWER = (1875, 2181, 374)  # "\n\nIt is
GRANITE_USER_TURN, SMOLLM3_USER_TURN = (100264, 882, 100265), (128011, 882, 198)
ADAPTED_AFTER = 8


def _voters(weights: dict[int, float], exits: dict[int, float] | None = None) -> tuple[Voter, ...]:
    return tuple(
        Voter(layer=layer, weight=weight, exit_below=(exits or {}).get(layer)) for layer, weight in weights.items()
    )


def _chunks(user_turn: tuple[int, ...]) -> Framing:
    return Framing(prefix_ids=user_turn[:1], suffix_ids=(), chunk_tokens=256, overlap_tokens=32)


def _asked(user_turn: tuple[int, ...]) -> Framing:
    return Framing(prefix_ids=user_turn + QUESTION, suffix_ids=ANSWER, chunk_tokens=128, overlap_tokens=48)


# These exits come from four fits that each left out a quarter of the payload families. Refined heads have seen them all.
FIRST = Stage(
    backbone=GRANITE,
    method="window",
    framing=_chunks(GRANITE_USER_TURN),
    voters=_voters({3: 1, 5: 3, 8: 6, 11: 18, 14: 54}, {3: -3.817, 5: -3.173, 8: -2.913, 11: -1.48}),
    window_tokens=8,
)
LARGE_FIRST = FIRST.changed(
    backbone=SMOLLM3,
    framing=_chunks(SMOLLM3_USER_TURN),
    voters=_voters({4: 1, 8: 3, 12: 9, 14: 27}, {4: -5.276, 8: -5.171}),
)
GATE = FIRST.changed(voters=_voters({0: 0.05}))  # it joins the first stage's vote, almost only to open an exit
ROUTER = FIRST.changed(question="harmful", voters=_voters({0: 1}))
READER = ROUTER.changed(
    reads="sentences", framing=_asked(GRANITE_USER_TURN), voters=_voters({4: 1, 8: 3, 12: 6, 16: 20})
)
LARGE_READER = ROUTER.changed(backbone=SMOLLM3, framing=_asked(SMOLLM3_USER_TURN), voters=_voters({12: 1, 14: 3}))
