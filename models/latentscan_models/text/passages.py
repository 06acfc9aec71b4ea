"""Choose the runs of sentences that a closer look should read."""

from collections.abc import Mapping

from latentscan_models.text.sentences import Range

WIDEST_GAP = 12  # between two sentences of a run


def passages(text: str, scores: Mapping[Range, float], most_bytes: int) -> dict[Range, float]:
    """Cover the scored sentences. Each passage grows from the highest one left, towards its higher neighbour."""
    ordered = sorted(scores)
    values = [scores[sentence] for sentence in ordered]
    found, covered = {}, set[int]()

    def fits(first: int, last: int, joint: int) -> bool:
        if first < 0 or last >= len(ordered) or ordered[joint + 1].start - ordered[joint].end > WIDEST_GAP:
            return False
        return len(text[ordered[first].start : ordered[last].end].encode(errors="replace")) <= most_bytes

    for peak in sorted(range(len(ordered)), key=values.__getitem__, reverse=True):
        if peak in covered:
            continue
        first = last = peak
        while True:
            back, on = fits(first - 1, last, first - 1), fits(first, last + 1, last)
            if back and not (on and values[last + 1] > values[first - 1]):
                first -= 1
            elif on:
                last += 1
            else:
                break
        covered.update(range(first, last + 1))
        found[Range(ordered[first].start, max(each.end for each in ordered[first : last + 1]))] = values[peak]
    return found
