"""Install the programs that the given extras need. Runs inside .venv, and leaves the machine's own services alone."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from latentscan.errors import LatentscanError
from latentscan.local import programs

# Postgres does not run as root, and its account may be unable to enter root's checkout.
ROOT_PREFIX = Path("/opt/latentscan/servers")
SYSTEM_FOLDERS = ["/usr/sbin"]


@dataclass(frozen=True)
class Program:
    name: str
    extra: str
    debian: str | None = None  # the package, and its service if it has one
    conda: str | None = None
    has_service: bool = False
    locate: Callable[[], Path] | None = None  # for a program whose version matters

    @property
    def usable(self) -> bool:
        if self.locate is None:
            return self.on_machine
        try:
            return self.locate().exists()
        except LatentscanError:
            return False

    @property
    def on_machine(self) -> bool:
        folders = [*os.get_exec_path(), *SYSTEM_FOLDERS, str(programs.CONDA_PROGRAMS)]
        return shutil.which(self.name, path=os.pathsep.join(folders)) is not None


PROGRAMS = [
    Program("redis-server", "worker", "redis-server", "redis-server", has_service=True, locate=programs.redis_server),
    Program("postgres", "worker", "postgresql", "postgresql", has_service=True, locate=programs.postgres_folder),
    Program("pgbouncer", "test", debian="pgbouncer", has_service=True),
    Program("chromium", "test", debian="chromium"),
    Program("helm", "test", conda="kubernetes-helm"),
    Program("promtool", "test", debian="prometheus", has_service=True),
]


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout
    except OSError:
        return ""


def might_be_the_users_service(program: Program) -> bool:
    """apt would upgrade and restart such a service, so any trace of one keeps us from using apt."""
    return program.has_service and bool(
        program.on_machine
        or "installed" in output_of("dpkg-query", "--show", "--showformat=${Status}\n", f"{program.debian}").split()
        or output_of("systemctl", "cat", f"{program.debian}.service")
    )


def install_from_debian(missing: list[Program]) -> None:
    chosen = {each.debian: each for each in missing if each.debian and not might_be_the_users_service(each)}
    if not chosen:
        return
    print(f"Installing {', '.join(chosen)} with apt-get.")
    output_of("apt-get", "update")  # one dead source must not stop the install
    # Ubuntu's needrestart would restart every service whose libraries changed.
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
    for package, program in chosen.items():  # singly, since a release may lack one
        subprocess.run(
            ["apt-get", "install", "-y", "-qq", "--no-install-recommends", "--no-remove", package], env=quiet
        )
        if program.has_service:  # the install has just started a shared instance, which nobody asked for
            output_of("systemctl", "disable", "--now", package)


def install_from_conda_forge(missing: list[Program]) -> None:
    import rattler

    prefix = programs.CONDA_PROGRAMS.parent
    if os.geteuid() == 0 and not prefix.exists():
        ROOT_PREFIX.mkdir(parents=True, exist_ok=True)
        prefix.unlink(missing_ok=True)
        prefix.symlink_to(ROOT_PREFIX)
    prefix = prefix.resolve()
    packages = [program.conda for program in missing if program.conda]
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}.")
    # What is there stays at its version, since a Postgres opens only its own version's data.
    present = [rattler.PrefixRecord.from_path(file) for file in prefix.glob("conda-meta/*.json")]
    packages += [record.name.normalized for record in present]
    machine = rattler.VirtualPackage.detect()
    records = asyncio.run(rattler.solve(["conda-forge"], packages, locked_packages=present, virtual_packages=machine))
    asyncio.run(rattler.install(records, prefix, show_progress=sys.stderr.isatty()))


def install(wanted: list[Program]) -> None:
    missing = [program for program in wanted if not program.usable]
    if missing and os.geteuid() == 0 and shutil.which("apt-get"):
        install_from_debian(missing)
        missing = [program for program in missing if not program.usable]
    if any(program.conda for program in missing):
        try:
            install_from_conda_forge(missing)
        except Exception as error:  # rattler's errors share no base class
            print(f"The install from conda-forge failed: {error}")
        missing = [program for program in missing if not program.usable]
    for program in missing:
        if program.extra != "test":
            sys.exit(f"error: {program.name} is missing or too old. Install it, and put it on PATH.")
        print(f"{program.name} is not installed, so the tests that need it will be skipped.")


if __name__ == "__main__":
    install([program for program in PROGRAMS if program.extra in sys.argv[1:]])
