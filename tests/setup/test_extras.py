"""Each extra, with nothing importable but what it installs."""

import os
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from latentscan import extras

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]


def declared(extra):
    """The requirements of an extra, or of the light install for None."""
    found = []
    for requirement in map(Requirement, EXTRAS[extra] if extra else PROJECT["dependencies"]):
        if requirement.name == "latentscan":
            found += [each for inner in requirement.extras for each in declared(inner)]
        else:
            found.append(requirement)
    return found


def installed_by(extra):
    """The files and folders that pip would put in site-packages, by name."""
    waiting, seen, entries = declared(None) + declared(extra), set(), {}
    while waiting:
        requirement = waiting.pop()
        if (key := (canonicalize_name(requirement.name), *sorted(requirement.extras))) in seen:
            continue
        seen.add(key)
        found = distribution(requirement.name)
        entries |= {top: found.locate_file(top) for top in {file.parts[0] for file in found.files} - {".."}}
        for inner in map(Requirement, found.requires or []):
            if not inner.marker or any(inner.marker.evaluate({"extra": each}) for each in ("", *requirement.extras)):
                waiting.append(inner)
    return entries


@pytest.fixture
def python_with(tmp_path):
    def install(extra):
        site = tmp_path / f"site-{extra}"
        site.mkdir()
        for name, target in installed_by(extra).items():
            (site / name).symlink_to(target)
        path = os.pathsep.join(map(str, [ROOT / "worker", ROOT / "models", site]))

        def run(*arguments):
            command = [sys.executable, "-S", "-P", *arguments]
            return subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)

        return run

    return install


def test_the_light_install_enqueues_and_queries_and_names_the_extra_for_the_rest(
    python_with, redis_url, database_url, tmp_path
):
    python = python_with(None)
    (tmp_path / "rows.csv").write_text("id,text\n1,The gate opens at seven.\n")
    commands = [["enqueue", tmp_path / "rows.csv"], ["status"], ["report", "--out", tmp_path / "a.html"]]
    for command in commands:
        result = python("-m", "latentscan", *command)
        assert result.returncode == 0, result.stderr
    assert python("-c", "from latentscan import *; Client().get('1')").stderr == ""
    extra_of = {"db upgrade": "server", "serve": "server", "enqueue s3://a/b": "s3", "worker": "worker"}
    extra_of["worker --only extract"] = "extraction"
    for command, extra in extra_of.items():
        result = python("-m", "latentscan", *command.split())
        assert result.returncode == 2
        assert f'pip install ".[{extra}]"' in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("extra", "packages"), [("server", ["api", "pages", "service", "alerts"]), ("extraction", ["readers", "worker"])]
)
def test_the_api_and_extraction_need_no_model(python_with, extra, packages):
    assert "torch" not in installed_by(extra)
    source = ROOT / "worker"
    files = [file for package in packages for file in (source / "latentscan" / package).rglob("[!_]*.py")]
    modules = [".".join(file.relative_to(source).with_suffix("").parts) for file in files]
    assert python_with(extra)("-c", f"import {', '.join(modules)}").stderr == ""


def test_the_advice_names_an_extra_that_brings_the_module():
    light = {name.partition(".")[0] for name in installed_by(None)}
    for extra, modules in extras.MODULES.items():
        assert modules <= {name.partition(".")[0] for name in installed_by(extra)} - light, extra


def test_the_lock_pins_every_requirement_and_names_no_source():
    lines = [line for line in (ROOT / "requirements.lock").read_text().splitlines() if not line.startswith("#")]
    pins = [Requirement(line) for line in lines]
    assert all(not pin.url and [each.operator for each in pin.specifier] == ["=="] for pin in pins)
    for requirement in [each for extra in (None, *EXTRAS) for each in declared(extra)]:
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == canonicalize_name(requirement.name)]
        assert versions, f"{requirement} is not locked: run scripts/lock"
        assert all(version in requirement.specifier for version in versions), f"{requirement}: run scripts/lock"
