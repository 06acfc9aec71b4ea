from pathlib import Path
from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.service.wording import counted, escape

commands = typer.Typer()


@commands.command()
def report(
    *,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The file to write.")] = Path("latentscan-report.html"),
    namespace: selecting.InNamespace = None,
    source: selecting.FromSource = None,
    metadata: selecting.WithMetadata = None,
    kind: selecting.OfKind = None,
    since: selecting.Since = None,
    until: selecting.Until = None,
    limit: Annotated[int, typer.Option(min=1, help="The most flagged documents to show.")] = 500,
) -> None:
    """Write one self-contained HTML page of flagged documents and the flag rate over time."""
    from latentscan.service.report import render
    from latentscan.service.search import Filter

    pairs = selecting.metadata_pairs(metadata)
    wanted = Filter(namespace=namespace, source=source, metadata=pairs, kind=kind, since=since, until=until)
    page, findings = render(selecting.database(), wanted, limit)
    out.touch(mode=0o600)  # it quotes stored text
    out.write_text(page, encoding="utf-8")
    print(escape(f"Wrote {out}, with {counted(findings, 'flagged document')}."))
