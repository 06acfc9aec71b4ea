import os
import sys
import zipfile
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

from latentscan.local import programs

SCRIPTS = Path(__file__).parents[2] / "scripts"


def load(name):
    specification = spec_from_file_location(name, SCRIPTS / f"{name}.py")
    module = module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def offer_torch(folder, *versions):
    folder.mkdir(parents=True)
    for version in versions:
        with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
            metadata = f"torch-{version}.dist-info"
            wheel.writestr(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
            wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{metadata}/RECORD", "")
    (folder / "index.html").write_text("".join(f'<a href="{each.name}">{each.name}</a>' for each in folder.iterdir()))


@pytest.mark.parametrize(
    ("from_pip", "from_pytorch", "installed"),
    [
        (["2.1.0", "2.1.0+cpu", "2.2.0+cpu"], [], ["torch-2.1.0+cpu.dist-info"]),
        (["2.1.0"], ["2.1.0+cpu", "2.2.0+cpu"], ["torch-2.1.0+cpu.dist-info"]),
        (["2.1.0"], [], []),
    ],
)
def test_set_up_takes_the_cpu_build_of_the_locked_torch(from_pip, from_pytorch, installed, tmp_path, monkeypatch):
    offer_torch(tmp_path / "pip" / "torch", *from_pip)
    offer_torch(tmp_path / "pytorch" / "torch", *from_pytorch)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "pip").as_uri())
    monkeypatch.setenv("PIP_TARGET", str(tmp_path / "installed"))
    monkeypatch.setenv("TORCH_CPU_INDEX", (tmp_path / "pytorch").as_uri())
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX"):
        monkeypatch.delenv(name, raising=False)
    prepare = load("prepare")
    prepare.INSTALL[0] = sys.executable
    prepare.LOCK = tmp_path / "lock"
    prepare.LOCK.write_text("torch==2.1.0\n")

    prepare.install_cpu_torch()

    assert [each.name for each in tmp_path.glob("installed/*")] == installed


class Machine:
    """A Debian whose root finds only the programs in `folder`. They record what they are asked to change."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.setup = load("prepare_programs")
        self.setup.SYSTEM_FOLDERS = []
        self.setup.install_from_conda_forge = self.install_from_conda_forge
        self.servers = [each for each in self.setup.PROGRAMS if each.name in ("redis-server", "postgres")]
        monkeypatch.setenv("PATH", str(folder))
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr(programs, "POSTGRES_FOLDERS", ())
        monkeypatch.setattr(programs, "CONDA_PROGRAMS", folder / "conda")
        (folder / "changes").touch()
        for package, name in (("redis-server", "redis-server"), ("postgresql", "postgres")):
            self.add(f"packages/{package}/{name}", "echo 17.0")
        self.add(
            "apt-get",
            f'cd "{folder}"; [ "$1" = install ] || exit; for last; do :; done\n'
            'echo "install $last" >>changes; /bin/cp "packages/$last"/* .',
        )
        self.add("dpkg-query", f'for last; do :; done; /bin/cat "{folder}/status-$last"')
        self.add("systemctl", f'cd "{folder}"; if [ "$1" = cat ]; then /bin/cat "$2"; else echo "$*" >>changes; fi')

    def add(self, name, script):
        program = self.folder / name
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def install_from_conda_forge(self, missing):
        for program in missing:
            self.add(f"conda/{program.name}", "echo 17.0")

    @property
    def changes(self):
        return (self.folder / "changes").read_text().splitlines()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "traces",
    [
        {"redis-server": "echo Redis server v=6.0.16", "postgres": "echo postgres 12.4"},
        {"status-redis-server": "install ok installed", "status-postgresql": "install ok installed"},
        {"redis-server.service": "[Unit]", "postgresql.service": "[Unit]"},
    ],
    ids=["old programs", "old packages", "services of programs that lie elsewhere"],
)
def test_the_users_own_servers_are_neither_upgraded_nor_stopped(machine, traces):
    for name, text in traces.items():
        machine.add(name, text)

    machine.setup.install(machine.servers)

    assert machine.changes == []
    assert programs.redis_server().parent == programs.postgres_folder() == programs.CONDA_PROGRAMS


def test_only_the_service_that_the_install_started_is_stopped(machine):
    machine.add("postgres", "echo postgres 12.4")

    machine.setup.install(machine.servers)

    assert machine.changes == ["install redis-server", "disable --now redis-server"]
    assert (programs.redis_server().parent, programs.postgres_folder()) == (machine.folder, programs.CONDA_PROGRAMS)


def test_a_server_that_cannot_be_had_ends_the_set_up(machine, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    machine.setup.install_from_conda_forge = lambda missing: None

    with pytest.raises(SystemExit, match="redis-server is missing or too old"):
        machine.setup.install(machine.servers)
    assert machine.changes == []
