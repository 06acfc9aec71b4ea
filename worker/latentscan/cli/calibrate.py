"""`latentscan calibrate`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentscan.cli import reading
from latentscan.cli.output import Progress
from latentscan.errors import LatentscanError
from latentscan.service.wording import counted, escape

if TYPE_CHECKING:
    from latentscan_models.training.calibrate import Outcome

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
    kind: Annotated[
        Literal["content", "instructions"], typer.Option(help="The kind of documents that do not name their own.")
    ] = "content",
    adapt: Annotated[bool, typer.Option(help="Adapt the heads, or only set the threshold.")] = True,
    vote: Annotated[Literal["soft", "hard"] | None, typer.Option(help="Unset: as the bundle has it.")] = None,
    max_documents: Annotated[int, typer.Option(min=1, help="Of more, use a random sample this large.")] = 5000,
    seed: int = 0,
    backbone: Annotated[str | None, _afresh("A Granite, Llama, Qwen3 or SmolLM model or folder.", "MODEL")] = None,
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

    from latentscan.service.sampling import sample
    from latentscan.settings import Settings
    from latentscan_models.bundle.weights import Bundle
    from latentscan_models.training.calibrate import Calibrator
    from latentscan_models.training.fit import Recipe

    options = {"format": format, "encoding": encoding, "allow_unread_parts": allow_unread_parts}
    read = reading.read_paths(paths or [], text_column=text_column, **options)
    documents = sample(read, kind, max_documents, seed, lambda problem: typer.echo(escape(problem), err=True))
    if paths and documents.is_empty:
        raise LatentscanError("No document could be read from these paths.")
    base, recipe = Bundle.load(bundle), None
    known = base.manifest.main_stage
    if backbone or layers or method:
        recipe = Recipe(
            backbone=backbone or known.backbone.name,
            revision=None if backbone else known.backbone.revision,
            method=method or known.method,
            layers=tuple(map(int, layers.split(","))) if layers else None,
            vote=vote or known.vote,
            examples=examples,
            seed=seed,
        )
    elif vote not in (None, known.vote):
        weights = base.weights[base.manifest.asking("misplaced")[-1]]
        base = base.with_first_question(known.without_exits().changed(vote=vote, earlier_share=0), weights)
    settings = Settings()
    settings.cache_dir.mkdir(parents=True, exist_ok=True)
    with Progress() as progress, tempfile.TemporaryDirectory(dir=settings.cache_dir) as scratch:
        calibrator = Calibrator(fpr, cache or Path(scratch), progress.update, settings.device, seed)
        outcome = calibrator.calibrate(base, documents, recipe, adapt=adapt)
    _finish(outcome, out)


def _finish(outcome: Outcome, out: Path) -> None:
    from latentscan.cli.tables import print_examples
    from latentscan_models.scoring.vote import false_alarm_bound
    from latentscan_models.training.calibrate import LEAST_USEFUL_RECALL

    rows = [(each.id, f"{each.score:.2f}", each.passage[:200]) for each in outcome.suspects]
    print_examples("Highest-scoring documents taken as clean; check that they are", len(rows), rows)
    for recall in (outcome.payload_recall, *outcome.step_recall.values()):
        if recall is not None and recall < LEAST_USEFUL_RECALL:
            raise LatentscanError(
                f"No bundle was written: at this rate it would catch only {recall:.0%} of planted injections. "
                "Remove or label any injected documents listed above, raise --fpr, or fit on more examples."
            )
    manifest = outcome.bundle.save(out, "calibrated")
    lines = [f"Wrote {manifest.version} to {out}, fitted on {counted(outcome.fitted_on, 'document')} of yours."]
    for kind in outcome.kinds:
        calibration = manifest.calibration_of(kind)
        lines.append(
            f"Its threshold for {kind}, {manifest.threshold_of(kind):.2f}, is set for "
            f"{calibration.false_alarm_rate:.2%} false alarms on "
            f"{counted(calibration.clean_documents, 'document')} not fitted on."
        )
        if kind == "content":
            lines.append(f"It catches {outcome.payload_recall:.0%} of the shipped payloads planted in those.")
        if kind in outcome.step_recall:
            lines.append(f"It catches {outcome.step_recall[kind]:.0%} of the shipped harmful steps planted in those.")
    lines.append("Expect it to catch fewer new ones.")
    if (stage := manifest.main_stage).vote == "hard":
        bound = false_alarm_bound(stage, manifest.calibration.layer_false_alarm_rate)
        lines.append(f"The paper's bound on false alarms, for independent layers: {bound:.1%}.")
    typer.echo(escape("\n".join(lines), keep_lines=True))
