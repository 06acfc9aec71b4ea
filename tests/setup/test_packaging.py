import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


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
