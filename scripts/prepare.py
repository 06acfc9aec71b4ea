"""Set-up for scripts/run and scripts/test, with the standard library only. Safe to interrupt, repeat or run twice."""

import fcntl
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP: list[str | Path] = [PYTHON, "-m", "pip", "--disable-pip-version-check", "--no-input"]
TORCH_CPU_INDEX = os.environ.get("TORCH_CPU_INDEX", "https://download.pytorch.org/whl/cpu")

# A package manager's install command, and its package for each server.
PACKAGE_MANAGERS = {
    "apt-get": (["install", "-y", "--no-install-recommends"], {"Redis": "redis-server", "Postgres": "postgresql"}),
    "dnf": (["install", "-y"], {"Redis": "redis", "Postgres": "postgresql-server"}),
    "zypper": (["--non-interactive", "install"], {"Redis": "redis", "Postgres": "postgresql-server"}),
    "pacman": (["-S", "--noconfirm"], {"Redis": "valkey", "Postgres": "postgresql"}),
}
CONDA_PACKAGES = {"Redis": "redis-server", "Postgres": "postgresql"}
# For a machine with no conda program: py-rattler is the conda project's installer, as a Python library.
RATTLER_INSTALL = """
import asyncio, sys, rattler
prefix, channel, *packages = sys.argv[1:]
records = asyncio.run(rattler.solve([channel], packages, virtual_packages=rattler.VirtualPackage.detect()))
asyncio.run(rattler.install(records, prefix))
"""


class SetupError(Exception):
    pass


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(*command: str | Path, stdout: int | None = None) -> None:
    if subprocess.run(command, stdout=stdout, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}).returncode:
        raise SetupError(f"`{' '.join(map(str, command))}` failed. Fix the cause above and run again.")


def attempt(*command: str | Path) -> str | None:
    """The command's output, or None if it fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


def installed(distribution: str) -> list[Path]:
    return list(VENV.glob(f"lib/*/site-packages/{distribution}-*.dist-info"))


def prepare_environment(extras: list[str]) -> None:
    definition = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamps = [VENV / f"{extra}.stamp" for extra in extras]
    if PYTHON.exists() and all(stamp.exists() and stamp.read_text() == definition for stamp in stamps):
        return
    if not environment_works():
        venv.create(VENV, clear=True, symlinks=True)
    for metadata in installed("*"):
        if not (metadata / "INSTALLER").exists():  # pip was interrupted here, yet would count it as installed
            shutil.rmtree(metadata)
    if not installed("pip"):
        require_ensurepip()
        run(PYTHON, "-m", "ensurepip", "--default-pip", stdout=subprocess.DEVNULL)
    if not installed("torch") and sys.platform == "linux" and not attempt("nvidia-smi", "--list-gpus"):
        install_cpu_torch()
    say(f"Installing latentscan[{','.join(extras)}] into {VENV}. The first time takes a few minutes.")
    pip_install("--editable", f"{ROOT}[{','.join(extras)}]")
    for stamp in stamps:
        stamp.write_text(definition)


def environment_works() -> bool:
    launcher = VENV / "bin" / "pip"
    if launcher.exists():  # it names its interpreter in full, which shows up a checkout that was moved or copied
        return str(VENV.resolve()) in (attempt(launcher, "--version") or "")
    return attempt(PYTHON, "--version") is not None


def require_ensurepip() -> None:
    if not importlib.util.find_spec("ensurepip"):  # Debian and Ubuntu package it apart
        package = f"python3.{sys.version_info.minor}-venv"
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            raise SetupError(f"this Python cannot make virtual environments. Install {package} and run again.")
        install_system_packages("apt-get", [package])


def pip_install(*arguments: str) -> None:
    # Python compiles the few modules that it imports far sooner than pip compiles them all.
    run(*PIP, "install", "--quiet", *([] if sys.dont_write_bytecode else ["--no-compile"]), *arguments)


def install_cpu_torch() -> None:
    """Take a CPU build from pip's own sources or PyTorch's: on Linux the plain one brings gigabytes of CUDA."""
    for source in ([], ["--index-url", TORCH_CPU_INDEX, "--retries", "1", "--timeout", "15"]):
        listing = attempt(*PIP, "index", "versions", "torch", *source) or ""
        if newest := re.search(r"Available versions:.*? ([\d.]+\+cpu)\b", listing):
            say(f"No GPU found: installing torch {newest[1]}.")
            pip_install("--no-deps", f"torch=={newest[1]}", *source)
            return
    say("No CPU build of torch is within reach, so pip takes the standard one, which can be several GB.")


def missing_servers() -> list[str]:
    finders = {"Redis": "redis_server", "Postgres": "postgres_folder"}
    return [
        server
        for server, finder in finders.items()
        if attempt(PYTHON, "-c", f"from latentscan.local import programs; programs.{finder}()") is None
    ]


def prepare_servers() -> None:
    if not (missing := missing_servers()):
        return
    say(f"Missing or too old: {' and '.join(missing)}.")
    manager = next(filter(shutil.which, PACKAGE_MANAGERS), None)
    if os.geteuid() == 0 and manager:
        packages = [PACKAGE_MANAGERS[manager][1][server] for server in missing]
        install_system_packages(manager, packages)
        if manager == "apt-get":  # it also starts a shared instance of each, which nobody asked for
            attempt("systemctl", "disable", "--now", *packages)
    if missing := missing_servers():
        install_conda_packages([CONDA_PACKAGES[server] for server in missing])
    if missing := missing_servers():
        raise SetupError(f"still cannot find {' and '.join(missing)}. Put the server's programs on PATH.")


def install_system_packages(manager: str, packages: list[str]) -> None:
    say(f"Installing {' and '.join(packages)} with {manager}.")
    if manager == "apt-get":
        attempt("apt-get", "update")  # one dead source must not stop the install
    run(manager, *PACKAGE_MANAGERS[manager][0], *packages)


def install_conda_packages(packages: list[str], channel: str = "conda-forge") -> None:
    prefix = VENV / "servers"
    say(f"Installing {' and '.join(packages)} from {channel} into {prefix}. Nothing system-wide changes.")
    if conda := next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None):
        action = "install" if (prefix / "conda-meta").exists() else "create"
        run(conda, action, "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", channel, *packages)
    else:
        pip_install("py-rattler")
        run(PYTHON, "-c", RATTLER_INSTALL, prefix, channel, *packages)


def main(extras: list[str]) -> None:
    lock = os.open(__file__, os.O_RDONLY)  # held until this process ends
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("Waiting for another set-up of this checkout to finish.")
        fcntl.flock(lock, fcntl.LOCK_EX)
    prepare_environment(extras)
    prepare_servers()


if __name__ == "__main__":
    try:
        main(sys.argv[1:] or ["worker"])
    except (SetupError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
