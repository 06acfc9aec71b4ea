"""Generated requests, valid and not, get only the answers that /openapi.json describes."""

import subprocess
import sys

# That every request which fits the schema is accepted is left out: a schema cannot state limits in bytes, which
# namespaces a key has, or that a document needs a text or an error. A 504 is the right answer to `timeout: 0`.
CONFIGURATION = """
hooks = "hooks"
[checks.positive_data_acceptance]
enabled = false
[checks.not_a_server_error]
expected-statuses = ["2xx", "4xx", "504"]
"""
# A made-up receipt is never answered, so its request would wait for as long as it asks.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    timeout = case.body.get("timeout") if isinstance(case.body, dict) else None
    if case.path == "/v1/results" and type(timeout) in (int, float) and 0 < timeout <= 600:
        case.body["timeout"] = 0.001
"""


def test_the_description_is_accurate(server, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION)
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    options = ["--header", f"Authorization: Bearer {server.key(rights=['admin'])}"]
    # For a thorough run, add the phase `coverage`, which takes twice as long again.
    brief = ["--phases", "fuzzing", "--max-examples", "5", "--generation-deterministic"]
    run = subprocess.run([*command, *options, *brief], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
