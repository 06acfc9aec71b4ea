"""How much is read at most, and what is said when a file is not. docs/files.md states these limits."""

from typing import IO

from latentscan.errors import LatentscanError

MAX_FILE_BYTES = 256 * 2**20  # JSONL and CSV stream, so they have no such limit
MAX_JSON_CHARACTERS = 64 * 2**20  # parsed, JSON takes up to 30 times its size
MAX_LINE_CHARACTERS = 64 * 2**20  # room for the longest text, with JSON's escapes
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_NESTED_FILES = 10
MAX_HTML_DEPTH = 10_000  # each end tag is looked for among all open elements
MAX_HEADER_BYTES = 100_000  # in mail; Python takes quadratic time on a header
MAX_CONTENT_HEADER_BYTES = 4000
MAX_LOCATION_CHARACTERS = 200


class ReadError(LatentscanError):
    """Why a file or row cannot be read. The message quotes none of its text."""


class Unsupported(ReadError):
    """No reader knows this type of file."""


def read_whole(stream: IO[bytes]) -> bytes:
    content = bytearray()
    while piece := stream.read(2**18):  # read(limit) would allocate the whole limit for each small file
        content += piece
        if len(content) > MAX_FILE_BYTES:
            raise ReadError(f"The file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB.")
    return bytes(content)


def explain(error: Exception) -> str:
    if isinstance(error, LatentscanError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f'This format needs {error.name}, from the `worker` extra. In the checkout, run: pip install ".[worker]"'
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    if isinstance(error, RecursionError):
        return "The content is nested too deeply."
    return f"The file is damaged ({type(error).__name__})."  # a parser's own message may quote the document
