import re
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = (ROOT / "docker" / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
RULES = ROOT / "docker" / "prometheus"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def helm_template(*values):
    flags = [f"--set={value}" for value in values]
    command = ["helm", "template", "scans", ROOT / "docker" / "chart", "--kube-version=1.34.0", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def rendered(*values):
    result = helm_template("image.repository=registry.example.com/latentscan", "secret=urls", *values)
    assert result.returncode == 0, result.stderr
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(result.stdout)}


def container_of(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return container


def test_compose_opens_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)


@pytest.mark.parametrize("name", ["worker", "worker-gpu", "extraction"])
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


def test_no_volume_hides_the_models_that_an_image_brings():
    models = Path(re.search(r"HF_HOME=(\S+)", (ROOT / "docker" / "Dockerfile").read_text())[1])
    mounts = [volume.split(":")[1] for service in SERVICES.values() for volume in service.get("volumes", [])]
    assert mounts
    assert not [mount for mount in mounts if models.is_relative_to(mount) or Path(mount).is_relative_to(models)]


def test_a_new_registry_is_seeded_once_and_never_replaces_one_in_use(database_url, s3_bucket, monkeypatch):
    def seed(prefix):
        monkeypatch.setenv("LATENTSCAN_BUNDLES_URL", f"s3://{s3_bucket}/{prefix}")
        return subprocess.run([sys.executable, ROOT / "docker" / "seed_registry.py"], capture_output=True, text=True)

    first, again, emptied = seed("bundles"), seed("bundles"), seed("emptied")
    assert first.stdout.startswith("Promoted default"), first.stderr
    assert (again.returncode, again.stdout) == (0, "")
    assert (emptied.returncode, emptied.stdout) == (1, "")
    assert "Postgres has followed one" in emptied.stderr


@needs("helm")
def test_the_chart_runs_each_part_with_limits_probes_and_secrets_by_reference():
    chart = rendered("settings.LATENTSCAN_MAX_QUEUED_DOCUMENTS=2000000")
    workloads = {name: each for (kind, name), each in chart.items() if kind in ("Deployment", "Job")}
    assert {name: container_of(each)["image"].rpartition("-")[2] for name, each in workloads.items()} == {
        "scans-api": "service",
        "scans-extraction": "service",
        "scans-migration": "service",
        "scans-worker": "cpu",
    }
    for workload in workloads.values():
        container = container_of(workload)
        assert container["image"].startswith(f"registry.example.com/latentscan:{VERSION}-")
        assert container["envFrom"] == [{"secretRef": {"name": "urls"}}]
        assert {"name": "LATENTSCAN_MAX_QUEUED_DOCUMENTS", "value": "2000000"} in container["env"]
        assert set(container["resources"]["limits"]) == {"cpu", "memory"}
        assert workload["kind"] == "Job" or {"readinessProbe", "livenessProbe"} <= set(container)


@needs("helm")
def test_the_chart_gives_gpus_to_scoring_alone_and_scales_on_the_backlog():
    chart = rendered("worker.gpu=true", "worker.scaling.enabled=true")
    worker = chart["Deployment", "scans-worker"]
    assert container_of(worker)["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "nvidia.com/gpu" not in container_of(chart["Deployment", "scans-extraction"])["resources"]["limits"]
    assert "replicas" not in worker["spec"]  # or each upgrade would undo the scaling
    [metric] = chart["HorizontalPodAutoscaler", "scans-worker"]["spec"]["metrics"]
    assert metric["external"]["metric"] == {"name": "latentscan_backlog_documents"}


@needs("helm")
def test_the_chart_says_which_value_is_missing():
    assert "Set secret to" in helm_template("image.repository=registry.example.com/latentscan").stderr


@needs("promtool")
def test_the_alert_rules_pass_their_own_tests():
    result = subprocess.run(["promtool", "test", "rules", RULES / "alerts_test.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
