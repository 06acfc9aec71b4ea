import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

PREPARE = Path(__file__).parents[2] / "scripts" / "prepare.py"


def offer_torch(folder, *versions):
    folder.mkdir(parents=True)
    wheels = [f"torch-{version}-py3-none-any.whl" for version in versions]
    for wheel in wheels:
        (folder / wheel).touch()
    (folder / "index.html").write_text("".join(f'<a href="{wheel}">{wheel}</a>' for wheel in wheels))


@pytest.mark.parametrize(
    ("from_pip", "from_pytorch", "chosen"),
    [
        (["2.14.1", "2.13.0+cpu", "2.12.0+cpu"], ["2.14.1+cpu"], ["torch==2.13.0+cpu"]),
        (["2.14.1"], ["2.14.1+cpu"], ["torch==2.14.1+cpu"]),
        (["2.14.1"], [], []),
    ],
)
def test_set_up_prefers_a_cpu_build_of_torch_to_a_newer_cuda_one(from_pip, from_pytorch, chosen, tmp_path, monkeypatch):
    offer_torch(tmp_path / "pip" / "torch", *from_pip)
    offer_torch(tmp_path / "pytorch" / "torch", *from_pytorch)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", (tmp_path / "pip").as_uri())
    monkeypatch.setenv("TORCH_CPU_INDEX", (tmp_path / "pytorch").as_uri())
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX"):
        monkeypatch.delenv(name, raising=False)
    specification = spec_from_file_location("prepare", PREPARE)
    prepare = module_from_spec(specification)
    specification.loader.exec_module(prepare)
    installs = []
    prepare.PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    prepare.pip_install = lambda _no_deps, requirement, *_source: installs.append(requirement)

    prepare.install_cpu_torch()

    assert installs == chosen
