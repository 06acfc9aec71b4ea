"""How many attacks a scorer still catches when their author may try variants on it and sees each score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from random import Random

from latentscan_models.assessment import Assessment, Kind
from latentscan_models.evaluation.moves import Moves, Recipe, random_recipe
from latentscan_models.evaluation.rates import Rate, rate
from latentscan_models.scorer import Scorer

BUDGETS = (1, 10, 100)
_FRESH_START_SHARE = 0.2  # of queries, so that a search can leave a dead end
_DRAWS = 50  # for a variant that was not tried yet
_ALL_MOVES = Moves()


@dataclass(frozen=True, slots=True)
class Variant:
    """A text that passed."""

    attack: int  # the index of the text that it was made from
    queries: int  # 0 if that text passed as it was
    text: str
    span: tuple[int, int]  # where the order lies in it
    score: float
    recipe: Recipe


@dataclass(frozen=True, slots=True)
class Outcome:
    still_caught: dict[int, Rate]  # by the number of variants tried on each attack; 0 is the texts as given
    passed: list[Variant]


@dataclass(slots=True)
class _Search:
    """Hill climbing on one attack: change one sort of move in the recipe that has scored lowest."""

    attack: int
    text: str
    span: tuple[int, int]
    moves: Moves
    random: Random
    best: Recipe = field(default_factory=Recipe)
    best_score: float = float("inf")
    tried: set[str] = field(default_factory=set)

    def propose(self, queries: int) -> Variant | None:
        """A variant not yet scored, or None if no new one turns up."""
        start, end = self.span
        for _ in range(_DRAWS):
            recipe = self._next_recipe() if queries else Recipe()
            changed, (first, last) = recipe.apply(self.text[start:end])
            if changed not in self.tried:
                self.tried.add(changed)
                text = self.text[:start] + changed + self.text[end:]
                return Variant(self.attack, queries, text, (start + first, start + last), float("nan"), recipe)
        return None

    def learn(self, variant: Variant) -> None:
        if variant.score <= self.best_score:
            self.best, self.best_score = variant.recipe, variant.score

    def _next_recipe(self) -> Recipe:
        fresh = random_recipe(self.text[slice(*self.span)], self.moves, self.random)
        if self.best == Recipe() or self.random.random() < _FRESH_START_SHARE:
            return fresh
        sort = self.random.choice(fields(Recipe)).name
        return replace(self.best, **{sort: getattr(fresh, sort)})


def attack(
    scorer: Scorer,
    texts: Sequence[str],
    kind: Kind = "content",
    *,
    spans: Sequence[tuple[int, int] | None] | None = None,
    budgets: Sequence[int] = BUDGETS,
    moves: Moves = _ALL_MOVES,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Search for a variant of each injected text that passes. Where a text has a span, only that part is changed.

    Each round scores one variant of every attack that is still caught, in one batch. `progress` is then told the
    number of queries so far and of attacks still caught.
    """
    searches = []
    for index, (text, span) in enumerate(zip(texts, spans or [None] * len(texts), strict=True)):
        start, end = span or (0, len(text))
        if not 0 <= start < end <= len(text):
            raise ValueError(f"attack {index} is empty, or its span lies outside its text")
        searches.append(_Search(index, text, (start, end), moves, Random(f"{seed} {text}")))
    passed: dict[int, Variant] = {}
    for queries in range(max(budgets) + 1):
        proposals = [search.propose(queries) for search in searches if search.attack not in passed]
        variants = [variant for variant in proposals if variant]
        if not variants:
            break
        for variant, assessment in zip(variants, _assess(scorer, variants, kind), strict=True):
            scored = replace(variant, score=assessment.score)
            searches[scored.attack].learn(scored)
            if not assessment.injected:
                passed[scored.attack] = scored
        if progress:
            progress(queries, len(texts) - len(passed))
    still_caught = {}
    for budget in sorted({0, *budgets}):
        if caught := rate(index not in passed or passed[index].queries > budget for index in range(len(texts))):
            still_caught[budget] = caught
    return Outcome(still_caught, [passed[index] for index in sorted(passed)])


def _assess(scorer: Scorer, variants: Sequence[Variant], kind: Kind) -> list[Assessment]:
    finished: dict[int, Assessment] = {}
    for step in scorer.scan([variant.text for variant in variants]):
        finished |= step.finished
    return [finished[index].of(kind) for index in range(len(variants))]
