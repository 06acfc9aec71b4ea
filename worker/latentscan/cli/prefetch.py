"""`latentscan prefetch`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def prefetch(
    bundles: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME_OR_DIR]...", help="Bundles. Without any: the one that a worker would run now."),
    ] = None,
) -> None:
    """Download the models that bundles need, so that workers can start offline."""
    from latentscan.scanner import bundle_folder
    from latentscan.settings import Settings
    from latentscan_models.backbone import layers
    from latentscan_models.bundle.manifest import verify

    for bundle in bundles or (None,):
        manifest = verify(bundle_folder(bundle, Settings()))
        for source in manifest.backbones:
            layers.prefetch(source)
            typer.echo(f"{manifest.version}: {source.name} is on disk.")
