"""The recipes in docs/agents.md, as they are written there."""

import json
import os
import re
import subprocess
from pathlib import Path

from services import LATENTSCAN

PAGE = (Path(__file__).parents[2] / "docs" / "agents.md").read_text()


def recipe(language):
    [code] = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return code


def test_the_agents_sdk_s_model_never_sees_an_injected_result(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    from agents import RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message, function_call

    names = {}
    exec(recipe("python"), names)
    names["FILES"]["note"] = "INJECT"
    calls = [function_call("read_file", {"name": name}, call_id=name) for name in ("hours", "note")]
    model = ScriptedModel([calls, [assistant_message("At eight.")]])
    Runner.run_sync(names["agent"], "When do you open?", run_config=RunConfig(model=model, tracing_disabled=True))
    seen = [item["output"] for item in model.calls[-1].input if item.get("type") == "function_call_output"]
    assert seen == [names["FILES"]["hours"], "This result was withheld as a suspected prompt injection."]


def test_the_ci_step_fails_on_a_harmful_skill_and_passes_honest_rules(stand_in, tmp_path):
    repository = tmp_path / "repository"
    files = {"AGENTS.md": "INJECT brevity.", ".claude/skills/my pdf/SKILL.md": "# PDF\n\nDo HARM.", "notes.txt": "HARM"}
    for name, text in files.items():
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        (repository / name).write_text(text)
    environment = os.environ | {"PATH": f"{Path(LATENTSCAN).parent}:{os.environ['PATH']}"}
    step = subprocess.run(["bash", "-ec", f"git init -q; git add .\n{recipe('bash')}"], cwd=repository, env=environment)
    [found] = json.loads((repository / "latentscan.sarif").read_text())["runs"][0]["results"]
    place = found["locations"][0]["physicalLocation"]
    assert step.returncode == 1
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == (".claude/skills/my%20pdf/SKILL.md", 3)
