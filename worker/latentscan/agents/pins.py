"""What each of a server's tools looked like when it was last accepted, so that a change is noticed after a restart."""

import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from latentscan.document import content_hash
from latentscan.errors import LatentscanError

log = logging.getLogger("latentscan.mcp")


class Pins:
    def __init__(self, folder: Path, target: Sequence[str], *, withhold_changed: bool) -> None:
        self.path = folder / f"{content_hash(json.dumps(list(target)))[:32]}.json"
        self._withhold_changed = withhold_changed
        folder.mkdir(parents=True, exist_ok=True)
        self._read()

    def refused(self, tools: Mapping[str, Any]) -> set[str]:
        """Record these definitions, by name. Returns those that changed and are to be withheld for it."""
        pinned = self._read()
        hashes = {name: content_hash(json.dumps(tool, sort_keys=True)) for name, tool in tools.items()}
        changed = {name for name, hash in hashes.items() if pinned.get(name, hash) != hash}
        for name in sorted(changed):
            outcome = "is withheld until you run once without --pin" if self._withhold_changed else "scans clean"
            log.warning("The definition of the tool %.80a has changed. It %s.", name, outcome)
        accepted = hashes | pinned if self._withhold_changed else pinned | hashes
        if accepted != pinned:
            with tempfile.NamedTemporaryFile("w", dir=self.path.parent, delete=False) as file:
                json.dump(accepted, file)
            Path(file.name).replace(self.path)
        return changed if self._withhold_changed else set()

    def _read(self) -> dict[str, str]:
        """Each time, since several clients may run the same server."""
        try:
            return TypeAdapter(dict[str, str]).validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValidationError:
            raise LatentscanError(f"{self.path} is damaged. Delete it to accept the tools as they are now.") from None
