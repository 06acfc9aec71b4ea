from io import BufferedReader, BytesIO

import pytest

from latentscan.readers import ReadOptions, read
from latentscan.readers.documents import read_documents
from latentscan.readers.origin import Origin


@pytest.fixture
def read_file(tmp_path):
    """`read_file(name, content, **options)` saves a file and returns all that is read from it."""

    def save_and_read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else bytes(content))
        return list(read(tmp_path / name, ReadOptions(**options)))

    return save_and_read


@pytest.fixture
def read_here():
    """Like `read_file`, but in this process, where a test can change a limit or hide a library."""

    def read_content(name, content, **options):
        stream = BufferedReader(BytesIO(content.encode() if isinstance(content, str) else bytes(content)), 2**18)
        return list(read_documents(stream, Origin.of(name, ReadOptions(**options))))

    return read_content


@pytest.fixture
def marking_scanner(monkeypatch):
    """A Scanner whose detector flags the first `ATTACK` in a text and fails on `BOOM`, so that spans are known."""
    from file_makers import ATTACK
    from latentscan import Scanner
    from latentscan_models.assessment import Assessment, Passage
    from latentscan_models.scorer import Step

    class Marker:
        def __init__(self):
            self.scored = []

        def scan(self, texts, beside=None):
            if any("BOOM" in text for text in texts):
                raise RuntimeError(f"cannot read {texts}")
            self.scored += texts
            found = [text.find(ATTACK) for text in texts]
            spans = [(Passage(start, start + len(ATTACK)),) if start >= 0 else () for start in found]
            assessments = [Assessment(bool(each), float(len(each)), {}, {}, None, each, 1) for each in spans]
            yield Step(sum(map(len, texts)), dict(enumerate(assessments)))

    monkeypatch.setattr(Scanner, "scorer", Marker())
    return Scanner()
