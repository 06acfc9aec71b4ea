import re
import shutil
import stat
import subprocess
import zipfile
from pathlib import Path

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker" / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(tmp_path):
    places = {
        "models/latentscan_models": Path("latentscan_models"),
        "worker/latentscan": Path("latentscan"),
        "migrations": Path("latentscan/migrations"),
    }
    expected = {
        str(place / file.relative_to(ROOT / folder))
        for folder, place in places.items()
        for file in (ROOT / folder).rglob("[!.]*")
        if file.is_file() and file.suffix != ".pyc"
    }
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert names == expected
    assert {"latentscan/migrations/env.py", "latentscan_models/bundle/shipped/default/manifest.json"} <= names


def test_compose_opens_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 3
    assert all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.parametrize("name", ["worker", "worker-gpu"])
def test_compose_restarts_and_checks_its_workers(name):
    assert SERVICES[name]["restart"] == "unless-stopped"
    assert SERVICES[name]["healthcheck"]["test"] == ["CMD", "latentscan", "health"]


def test_compose_has_no_default_credential_and_make_env_gives_each_once(tmp_path):
    uses = re.findall(r"\$\{(\w+_(?:PASSWORD|KEY))(..)", COMPOSE)
    assert {operator for _, operator in uses} == {":?"}  # which refuses to start without it

    make_env = shutil.copy(ROOT / "docker" / "make-env", tmp_path)
    subprocess.run([make_env], check=True)
    written = (tmp_path / ".env").read_text()
    credentials = dict(line.split("=") for line in written.splitlines())
    assert set(credentials) == {name for name, _ in uses}
    assert len({value for value in credentials.values() if re.fullmatch("[0-9a-f]{20,}", value)}) == len(credentials)
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600

    subprocess.run([make_env], check=True)
    assert (tmp_path / ".env").read_text() == written
