"""Where Redis and Postgres are installed."""

import os
import re
import shutil
import sys
from pathlib import Path

from latentscan.errors import LatentscanError

# `scripts/run` installs from conda-forge into this folder of the virtual environment when it has no other way.
CONDA_PROGRAMS = Path(sys.prefix, "servers", "bin")
# Debian, Red Hat and Homebrew keep Postgres off PATH.
POSTGRES_FOLDERS = (
    "usr/lib/postgresql/{version}/bin",
    "usr/pgsql-{version}/bin",
    "opt/homebrew/opt/postgresql@{version}/bin",
    "usr/local/opt/postgresql@{version}/bin",
)


def redis_server() -> Path:
    folders = [*os.get_exec_path(), str(CONDA_PROGRAMS)]
    return _find(["redis-server", "valkey-server"], folders, "Redis")


def postgres_folder(version: str = "*") -> Path:
    """The folder of Postgres's programs: the given major version's if that is installed, else the newest's."""
    folders = [*_versioned_folders(version), *_versioned_folders("*"), *os.get_exec_path(), str(CONDA_PROGRAMS)]
    return _find(["postgres"], folders, "Postgres").resolve().parent


def _versioned_folders(version: str) -> list[str]:
    found = [str(folder) for pattern in POSTGRES_FOLDERS for folder in Path("/").glob(pattern.format(version=version))]
    return sorted(found, key=lambda folder: [int(number) for number in re.findall(r"\d+", folder)], reverse=True)


def _find(names: list[str], folders: list[str], product: str) -> Path:
    for name in names:
        if program := shutil.which(name, path=os.pathsep.join(folders)):
            return Path(program).absolute()
    raise LatentscanError(
        f"{product} is not installed: there is no `{names[0]}` on PATH. "
        "Install it with your package manager or from conda-forge, or let scripts/run do that."
    )
