import json
from dataclasses import asdict
from typing import Annotated

import typer

from latentscan.cli import selecting
from latentscan.service.wording import SHORT_HASH, counted, escape, flipped
from latentscan_models.assessment import Kind

approvals = typer.Typer(invoke_without_command=True, help="Approve harmless passages, so that they stop recurring.")
commands = typer.Typer()
commands.add_typer(approvals, name="approvals")

Passage = Annotated[
    str, typer.Argument(metavar="HASH", help="The passage's hash, as `show`, `recurring` and `list` print it.")
]
ForKind = Annotated[Kind | None, typer.Option(help="The kind of documents meant. Default: the namespace's.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print a line of JSON for each passage.")]


@approvals.callback()
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_approvals()


@approvals.command(name="list")
def list_approvals(namespace: selecting.InNamespace = None, as_json: AsJson = False) -> None:
    """List the approved passages."""
    from latentscan.service.approvals import listed

    found = listed(selecting.database(), None if namespace is None else [namespace])
    for each in found:
        if as_json:
            print(json.dumps(asdict(each) | {"approved_at": each.approved_at.isoformat()}))
        else:
            who = f"by {each.approved_by} on {each.approved_at:%Y-%m-%d}" + (f": {each.note}" if each.note else "")
            print(escape(f"{each.passage_hash[:SHORT_HASH]}  {each.kind} in {each.namespace}, {who}"))
            print(_quoted(each.words))
    if not found and not as_json:
        typer.echo("No passage is approved. `latentscan approvals recurring` lists candidates.", err=True)


@approvals.command()
def recurring(
    namespace: selecting.InNamespace = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many groups.")] = 20,
) -> None:
    """List the passages that flag unreviewed documents, commonest first."""
    from latentscan.service.inbox import groups
    from latentscan.service.search import Filter

    found = groups(selecting.database(), Filter(namespace=namespace, verdicts=["injected"]), limit).groups
    for group in found:
        example, documents = group.example, counted(group.documents, "document")
        print(escape(f"{documents}, {example.kind} in {example.namespace}, such as {example.id}"))
        for each in group.passages:
            print(f"  {each.hash[:SHORT_HASH] if each.hash else 'No hash until `latentscan rescan` has run.'}")
            print(_quoted(each.excerpt.passage))
    if not found:
        typer.echo("No flagged document awaits review.", err=True)


@approvals.command()
def add(
    passage: Passage,
    namespace: selecting.Namespace = "default",
    kind: ForKind = None,
    note: selecting.Note = None,
    actor: selecting.Actor = None,
) -> None:
    """Approve these exact words, white space aside. A document clears only if nothing else in it is flagged."""
    from latentscan.service.approvals import approve

    actor = actor or selecting.login_name()
    flips = approve(selecting.database(), namespace, passage, kind=kind, actor=actor, note=note)
    print(f"Approved. {flipped(flips)}")


@approvals.command()
def revoke(
    passage: Passage,
    namespace: selecting.Namespace = "default",
    kind: ForKind = None,
    note: selecting.Note = None,
    actor: selecting.Actor = None,
) -> None:
    """Withdraw an approval. The documents that it cleared are flagged again."""
    from latentscan.service.approvals import revoke

    actor = actor or selecting.login_name()
    flips = revoke(selecting.database(), namespace, passage, kind=kind, actor=actor, note=note)
    print(f"Revoked. {flipped(flips)}")


def _quoted(words: str | None) -> str:
    return "  The text is not kept." if words is None else f"  │ {escape(' '.join(words.split()))}"
