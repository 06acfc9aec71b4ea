"""Generated requests, valid and not, get only the answers that /openapi.json describes."""

import subprocess
import sys

# That every request which fits the schema is accepted is left out: a schema cannot state limits in bytes, which
# namespaces a key has, or that a document needs a text or an error. A 504 is the right answer to `timeout: 0`.
CONFIGURATION = """
[checks.positive_data_acceptance]
enabled = false
[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", "504"]
"""


def test_the_description_is_accurate(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    options = ["--header", f"Authorization: Bearer {server.key(rights=['admin'])}", "--checks", "all"]
    brief = ["--phases", "coverage,fuzzing", "--max-examples", "5", "--generation-deterministic"]
    run = subprocess.run([*command, *options, *brief], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
