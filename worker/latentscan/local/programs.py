"""Where Redis and Postgres are installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from latentscan.errors import LatentscanError

OLDEST_REDIS = 7
OLDEST_POSTGRES = 14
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
    return _find("Redis", OLDEST_REDIS, ["redis-server", "valkey-server"], folders)


def postgres_folder(version: str = "*") -> Path:
    """The folder of Postgres's programs: the given major version's if that is installed, else the newest's."""
    folders = [*_versioned_folders(version), *_versioned_folders("*"), *os.get_exec_path(), str(CONDA_PROGRAMS)]
    return _find("Postgres", OLDEST_POSTGRES, ["postgres"], folders).resolve().parent


def _versioned_folders(version: str) -> list[str]:
    found = [str(folder) for pattern in POSTGRES_FOLDERS for folder in Path("/").glob(pattern.format(version=version))]
    return sorted(found, key=_numbers, reverse=True)


def _find(product: str, oldest_version: int, names: list[str], folders: list[str]) -> Path:
    for program in filter(None, (shutil.which(name, path=folder) for folder in folders for name in names)):
        if _numbers(subprocess.run([program, "--version"], capture_output=True, text=True).stdout) >= [oldest_version]:
            return Path(program).absolute()
    raise LatentscanError(
        f"{product} {oldest_version} or later is not installed, or its `{names[0]}` is not on PATH. "
        "Install it with your package manager or from conda-forge, or let scripts/run do that."
    )


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
