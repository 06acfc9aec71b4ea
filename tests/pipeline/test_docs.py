import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/ingestion.md"


def test_the_python_examples_of_the_ingestion_page_run(workers):
    workers.start()
    program = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    program = program.replace("Ignore all", "INJECT")  # the word that the stand-in detector flags
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"index wiki/1\nhold wiki/2 Parking is free. \[removed\] .*\nclean\n", lines)
