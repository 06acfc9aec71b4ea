"""A file that takes all memory or time, or kills its reader, ends alone."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
import threading
import zipfile

import psutil
import pytest

from file_makers import PROSE, nested_forms, zipped
from latentscan import Unreadable
from latentscan.readers import Extractor, Interrupted, Source

GOOD = Source("good.txt", PROSE.encode())
GREEDY = Source("forms.pdf", nested_forms(9, name="/#58"))  # so spelled, the count of forms misses it
ROWS = Source("rows.jsonl", "".join(json.dumps({"text": f"{n} {PROSE * 99}"}) + "\n" for n in range(1500)).encode())


def children():
    return {child for child in psutil.Process().children() if "latentscan.readers.serving" in child.cmdline()}


def test_a_file_that_takes_too_much_memory_ends_alone():
    with Extractor(processes=2, memory_mib=200) as extractor:
        before, error, after = extractor.extract_many([GOOD, GREEDY, GOOD])
    assert (before.text, after.text) == (PROSE, PROSE)
    assert "200 MiB of memory" in error.error
    assert (error.file_hash, error.ends_file) == (hashlib.sha256(GREEDY.content).hexdigest(), True)


def test_a_file_that_takes_too_long_ends_alone():
    with Extractor(processes=1, step_seconds=1.5) as extractor:
        error, after = extractor.extract_many([GREEDY, GOOD])
    assert "1.5 seconds" in error.error
    assert after.text == PROSE


def test_files_come_in_order_each_as_one_reading():
    sources = [Source(f"{n}.csv", b"text\n" + b"row\n" * (1 + n % 3 * 300)) for n in range(30)]
    with Extractor(processes=3) as extractor:
        found = list(extractor.extract_many(sources))
    expected = [
        (source.name, hashlib.sha256(source.content).hexdigest(), part, part == source.content.count(b"row") - 1)
        for source in sources
        for part in range(source.content.count(b"row"))
    ]
    assert [(each.file, each.file_hash, each.part, each.ends_file) for each in found] == expected
    assert len({each.reading for each in found}) == len(sources)


def test_when_a_child_is_killed_another_goes_on_and_no_row_is_lost_or_repeated():
    others = children()
    with Extractor() as extractor:
        documents = extractor.extract(ROWS)
        found = [next(documents)]
        [child] = children() - others
        child.kill()
        found += documents
    assert [document.id for document in found] == [f"rows.jsonl:{n + 1}" for n in range(1500)]


def test_closing_interrupts_an_extraction_and_gives_no_verdict():
    others = children()
    with Extractor() as extractor:
        documents = extractor.extract(ROWS)
        next(documents)
    with pytest.raises(Interrupted):
        list(documents)
    assert children() <= others


def test_a_file_that_changes_while_it_is_read_ends_as_an_error(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(ROWS.content)
    with Extractor() as extractor:
        documents = extractor.extract(Source(str(path)))
        next(documents)
        with path.open("ab") as file:
            file.write(b'{"text": "late"}\n')
        assert "changed while it was read" in list(documents)[-1].error


def test_the_rows_of_a_pipe_come_as_they_are_written():
    reading, writing = os.pipe()
    os.write(writing, b'{"text": "one"}\n')
    with Extractor() as extractor:
        documents = extractor.extract_many([Source(f"/dev/fd/{reading}")])
        first = next(documents)
        threading.Thread(target=lambda: (os.write(writing, b'{"text": "two"}\n'), os.close(writing))).start()
        assert [(each.text, each.file) for each in (first, *documents)] == [("one", None), ("two", None)]
    os.close(reading)


def test_a_child_takes_no_module_from_the_working_folder_and_ends_with_its_parent(tmp_path):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    program = "from latentscan.readers import read; print(next(read('json.py')).text, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", program], cwd=tmp_path, **pipes) as parent:
        assert parent.stdout.readline() == b"raise SystemExit(1)\n"
        [child] = psutil.Process(parent.pid).children()
        parent.kill()
    _, alive = psutil.wait_procs([child], timeout=3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)  # a container may have nobody to reap it


def sparse_tar():
    entry, buffer = tarfile.TarInfo("a"), io.BytesIO()
    entry.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.size": str(2**40)}
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(entry)
    return buffer.getvalue()


def nested_zip(depth, width):
    content = b"a" * 2**20
    for _ in range(depth):
        content = zipped({f"{n}.zip": content for n in range(width)})
    return content


def repeated_parquet():
    import pyarrow.parquet

    buffer = io.BytesIO()
    column = pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * 2000), ["a" * 2**19])
    pyarrow.parquet.write_table(pyarrow.table({"text": column}), buffer, compression="gzip")
    return buffer.getvalue()


def lying_zip():
    """Its listing gives 99 bytes for a member of 50 MiB."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a", bytes(50 << 20))
        archive.infolist()[0].file_size = 99
    return buffer.getvalue()


BOMBS = {
    "flat.zip": lambda: zipped({"a": bytes(40 << 20)}),
    "flat.docx": lambda: zipped({"[Content_Types].xml": bytes(40 << 20)}),
    "nested.zip": lambda: nested_zip(5, 16),
    "deep.zip": lambda: nested_zip(12, 1),
    "lying.zip": lying_zip,
    "a.gz": lambda: gzip.compress(bytes(2**24)) * 1000,
    "deep.gz": lambda: gzip.compress(gzip.compress(bytes(2**24)) * 10_000),
    "sparse.tar": sparse_tar,
    "a.parquet": repeated_parquet,
}


@pytest.fixture(scope="module")
def small_extractor():
    with Extractor(memory_mib=300) as extractor:
        yield extractor


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_meets_its_own_limit_in_little_memory_and_gives_little_to_score(small_extractor, name):
    *before, last = small_extractor.extract(Source(name, BOMBS[name]()))
    assert isinstance(last, Unreadable)
    assert "limit" in last.error or "BadZipFile" in last.error
    assert "LATENTSCAN_EXTRACT" not in last.error
    assert sum(len(getattr(document, "text", "")) for document in before) <= 32 << 20
