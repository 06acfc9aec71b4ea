import re
import subprocess
import sys
from pathlib import Path

from latentscan.queue import STREAMS
from latentscan.queue.entry import sequence_of

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/ingestion.md").read_text()


def test_the_python_examples_of_the_ingestion_page_run(workers):
    workers.start()
    examples = [example for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "url=" not in example]
    program = "\n".join(examples).replace("Ignore all", "INJECT")  # the word that the stand-in detector flags
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True, cwd=ROOT)
    expected = r"index wiki/1\nhold wiki/2 Parking is free. \[removed\] .*\n"
    expected += r"instructions clean\nclean [0-9a-f]{64}\n.+\nclean\n"
    assert re.fullmatch(expected, ran.stdout, re.DOTALL)


def test_the_documented_script_gives_raw_entries_a_priority_and_keeps_the_one_order(client, queue):
    (script,) = re.findall(r'redis-cli EVAL "(.*?)"', PAGE, re.DOTALL)
    together = queue.redis.pipeline()  # many entries in one millisecond
    for _ in range(50):
        together.eval(script, 2, STREAMS["normal"], STREAMS["urgent"], "id", "a", "text", "urgent")
        together.xadd(STREAMS["normal"], {"id": "a", "text": "normal"})
        together.eval(script, 2, STREAMS["normal"], STREAMS["bulk"], "id", "a", "text", "bulk")
    sequences = [sequence_of(id) for id in together.execute()]
    assert sequences == sorted(set(sequences))
    assert queue.backlog().by_priority == {"urgent": 50, "normal": 50, "bulk": 50}
