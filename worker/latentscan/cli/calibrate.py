"""`latentscan calibrate`."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentscan.cli import reading
from latentscan.cli.output import Progress, counted, escape
from latentscan.errors import LatentscanError

if TYPE_CHECKING:
    from latentscan.document import Document, Unreadable
    from latentscan_models.training.calibrate import Outcome, UserDocuments

commands = typer.Typer()


def _afresh(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False, rich_help_panel="Fitting new heads")


@commands.command()
def calibrate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the bundle.", show_default=False)],
    paths: Annotated[
        list[str] | None,
        typer.Argument(help="Your ordinary documents. Rows may carry a label (1 is injected) and a span."),
    ] = None,
    fpr: Annotated[float, typer.Option(metavar="RATE", help="The share of clean documents to flag.")] = 0.005,
    bundle: Annotated[str, typer.Option(metavar="NAME_OR_DIR", help="The bundle to start from.")] = "default",
    adapt: Annotated[bool, typer.Option(help="Adapt the heads, or only set the threshold.")] = True,
    vote: Annotated[Literal["soft", "hard"] | None, typer.Option(help="Unset: as the bundle has it.")] = None,
    max_documents: Annotated[int, typer.Option(min=1, help="Of more, use a random sample this large.")] = 5000,
    seed: int = 0,
    backbone: Annotated[str | None, _afresh("A Granite 4, Llama, Qwen3 or SmolLM model or folder.", "MODEL")] = None,
    layers: Annotated[str | None, _afresh("Such as 19,20,21. Unset: three from the middle.", "LIST")] = None,
    method: Annotated[Literal["window", "paper"] | None, _afresh("Unset: as the bundle has it.")] = None,
    examples: Annotated[int, _afresh("How many examples to plant. Default: 6000.")] = 6000,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep hidden states here, so that a stopped run resumes.")
    ] = None,
    format: reading.Format = None,
    encoding: reading.Encoding = None,
    text_column: reading.TextColumn = None,
    allow_unread_parts: reading.AllowUnreadParts = False,
) -> None:
    """Fit a bundle to your documents, with its threshold set for a false-alarm rate."""
    if not 0 < fpr < 0.5:
        raise LatentscanError("--fpr is a share above 0 and below 0.5: for 1%, give 0.01.")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise LatentscanError(f"{out} is not empty. Give --out a new folder.")
    if layers and not all(each.strip().isdecimal() for each in layers.split(",")):
        raise LatentscanError("--layers takes numbers with commas between them, such as 19,20,21.")
    if examples < 20:
        raise LatentscanError("--examples must be at least 20.")
    out.mkdir(parents=True, exist_ok=True)

    from latentscan.settings import Settings
    from latentscan_models.bundle.weights import Bundle
    from latentscan_models.training import calibrate as fitting
    from latentscan_models.training.fit import Recipe

    options = {"format": format, "encoding": encoding, "allow_unread_parts": allow_unread_parts}
    documents = _sample(reading.read_paths(paths or [], text_column=text_column, **options), max_documents, seed)
    if paths and not (documents.unlabelled or documents.clean or documents.injected):
        raise LatentscanError("No document could be read from these paths.")
    start = Bundle.load(bundle)
    known = start.manifest
    base: Bundle | Recipe
    if backbone or layers or method:
        base = Recipe(
            backbone=backbone or known.backbone.name,
            revision=None if backbone else known.backbone.revision,
            method=method or known.method,
            layers=tuple(map(int, layers.split(","))) if layers else None,
            vote=vote or known.vote,
            examples=examples,
            seed=seed,
        )
    else:
        base = start if vote in (None, known.vote) else start.changed(voters=known.without_exits().voters, vote=vote)
    settings = Settings()
    settings.cache_dir.mkdir(parents=True, exist_ok=True)
    with Progress() as progress, tempfile.TemporaryDirectory(dir=settings.cache_dir) as scratch:
        outcome = fitting.calibrate(
            base,
            documents,
            fpr,
            cache or Path(scratch),
            adapt=adapt,
            device=settings.device,
            seed=seed,
            report=progress.update,
        )
    _finish(outcome, out)


def _sample(documents: Iterable[Document | Unreadable], most: int, seed: int) -> UserDocuments:
    """Every labelled row, and a uniform sample of the rest, in bounded memory."""
    from latentscan.cli.labelled import labels_of
    from latentscan.document import Document
    from latentscan.readers.rows import find_field
    from latentscan_models.training.calibrate import UserDocuments
    from latentscan_models.training.corpus import Example

    found, generator = UserDocuments(), random.Random(seed)
    reservoir: list[tuple[str, str]] = []
    seen = 0
    for document in documents:
        if not isinstance(document, Document):
            typer.echo(escape(f"Left out {document.id}: {document.error}"), err=True)
        elif document.metadata.get(find_field(document.metadata, "label") or "") not in (None, ""):
            labels = labels_of(document.id, document.metadata, document.text)
            if labels.injected:
                found.injected.append(Example(document.text, "user", labels.true_span))
            else:
                found.clean[document.text] = document.id
        else:
            seen += 1
            slot = len(reservoir) if seen <= most else generator.randrange(seen)
            if slot < most:
                reservoir[slot : slot + 1] = [(document.text, document.id)]
    found.unlabelled.update(reservoir)
    return found


def _finish(outcome: Outcome, out: Path) -> None:
    from latentscan.cli.tables import print_examples
    from latentscan_models.scoring.vote import false_alarm_bound
    from latentscan_models.training.calibrate import LEAST_USEFUL_RECALL

    rows = [(each.id, f"{each.score:.2f}", each.passage[:200]) for each in outcome.suspects]
    print_examples("Highest-scoring documents taken as clean; check that they are", len(rows), rows)
    if outcome.planted_recall < LEAST_USEFUL_RECALL:
        raise LatentscanError(
            f"No bundle was written: at this rate it would catch only {outcome.planted_recall:.0%} of planted "
            "injections. Remove or label any injected documents listed above, raise --fpr, or fit on more examples."
        )
    manifest = outcome.bundle.save(out, "calibrated")
    calibration = manifest.calibration
    lines = [
        f"Wrote {manifest.version} to {out}, fitted on {counted(outcome.fitted_on, 'document')} of yours.",
        f"Its threshold, {manifest.threshold:.2f}, is set for {calibration.false_alarm_rate:.2%} false alarms on "
        f"{counted(calibration.clean_documents, 'document')} not fitted on.",
        f"It catches {outcome.planted_recall:.0%} of the shipped payloads planted in those; expect fewer new ones.",
    ]
    if manifest.vote == "hard":
        lines.append(f"The paper's bound on false alarms, for independent layers: {false_alarm_bound(manifest):.1%}.")
    typer.echo(escape("\n".join(lines), keep_lines=True))
