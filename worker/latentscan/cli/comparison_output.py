"""How `bundle diff` prints."""

from collections.abc import Sequence

from latentscan.cli.output import describe_span
from latentscan.cli.tables import percent, print_line, print_rest, print_table
from latentscan.service.wording import counted
from latentscan.store.comparison import Comparison, Flip

PASSAGES_SHOWN = 3


def print_comparison(found: Comparison) -> None:
    origin = "a sample scored now" if found.sampled else f"the stored results of {found.version}"
    print_line(f"Compared {counted(found.compared, 'document')}, from {origin}.")
    print_table(
        [
            [f"Flagged now ({', '.join(sorted(found.against))})", percent(found.flag_rate)],
            [f"Flagged by {found.version}", percent(found.candidate_flag_rate)],
            ["Agreement", percent(found.agreement)],
        ]
    )
    _print_flips("Would turn injected", found.newly_flagged, found.flips_to_injected)
    _print_flips("Would turn clean", found.newly_clean, found.flips_to_clean)


def _print_flips(heading: str, total: int, flips: Sequence[Flip]) -> None:
    print_line()
    print_line(f"{heading}: {total:,}")
    for flip in flips:
        notes = [] if flip.namespace == "default" else [f"namespace {flip.namespace}"]
        if flip.review:
            notes.append(f"stays {flip.review} by review")
        name = flip.id + (f"  ({', '.join(notes)})" if notes else "")
        print_line(f"  {flip.score:.2f} -> {flip.candidate_score:.2f}  {name}")
        for span in flip.spans[:PASSAGES_SHOWN]:
            print_line(f"      {' '.join(describe_span(span).split())}")
    print_rest(total - len(flips))
