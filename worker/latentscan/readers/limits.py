"""How much is read at most, and what is said when a file is not. docs/files.md states these limits."""

from typing import IO

from latentscan.errors import LatentscanError
from latentscan.extras import advice

MAX_WHOLE_FILE_BYTES = 256 * 2**20  # files of rows and archives stream, so they have no such limit
MAX_JSON_CHARACTERS = 64 * 2**20  # parsed, JSON takes up to 30 times its size
MAX_LINE_CHARACTERS = 64 * 2**20  # room for the longest text, with JSON's escapes
MAX_UNPACKED_RATIO = 100  # ordinary files stay under 30, and bombs start near 1,000
ALWAYS_UNPACKED_BYTES = 32 * 2**20
MAX_UNPACKED_BYTES = 4 * 2**30
MAX_MEMBERS = 50_000
MAX_NESTED_FILES = 10
MAX_PIXELS = 100_000_000
MAX_FORMS_A_PAGE = 1_000_000
MAX_HTML_DEPTH = 10_000  # each end tag is looked for among all open elements
MAX_HEADER_BYTES = 100_000  # in mail; Python takes quadratic time on a header
MAX_CONTENT_HEADER_BYTES = 4000
MAX_LOCATION_CHARACTERS = 200
MAX_LOCATIONS = 20_000
MAX_UNREAD_PARTS = 100  # that are listed one by one

FILE_ENCRYPTED = "The file is encrypted. Save it with no password."
FILE_CUT_SHORT = "The file is damaged: it is cut short."
FILE_CHANGED = "The file changed while it was read. Send it again."


class ReadError(LatentscanError):
    """Why a file or row cannot be read. The message quotes none of its text."""


class Unsupported(ReadError):
    """No reader knows this type of file, so a pipeline may well drop it too."""


class PastLimit(ReadError):
    """Reading on would only cost more, so the files around this one stop too."""


class TooLong(ReadError):
    """One document's text is past the limit. The other members of an archive can still be read."""


class SourceUnavailable(ReadError):
    """S3 did not answer. That says nothing about the file, so it is worth trying again."""


class Interrupted(LatentscanError):
    """The extractor was closed while it read a file."""


class Allowance:
    """What one file, with all the files inside it, may still unpack to."""

    def __init__(self, file_bytes: int = 0) -> None:
        self._unpacked_bytes = 0
        self._members = 0
        self._limit_bytes = ALWAYS_UNPACKED_BYTES
        self.fit(file_bytes)

    def fit(self, file_bytes: int) -> None:
        self._limit_bytes = min(max(self._limit_bytes, file_bytes * MAX_UNPACKED_RATIO), MAX_UNPACKED_BYTES)

    def spend(self, size_bytes: int, members: int = 0) -> None:
        self._unpacked_bytes += size_bytes
        self._members += members
        if self._unpacked_bytes > self._limit_bytes:
            limit = self._limit_bytes >> 20
            raise PastLimit(f"The file unpacks to more than the limit of {limit:,} MiB for its size. Unpack it first.")
        if self._members > MAX_MEMBERS:
            raise PastLimit(f"The file has more members than the limit of {MAX_MEMBERS:,}. Unpack it first.")


def check_depth(depth: int) -> None:
    if depth > MAX_NESTED_FILES:
        raise PastLimit(f"Files are nested deeper than the limit of {MAX_NESTED_FILES}.")


def read_whole(stream: IO[bytes]) -> bytes:
    content = bytearray()
    while piece := stream.read(2**18):  # read(limit) would allocate the whole limit for each small file
        content += piece
        if len(content) > MAX_WHOLE_FILE_BYTES:
            raise ReadError(f"The file is larger than the limit of {MAX_WHOLE_FILE_BYTES >> 20} MiB.")
    return bytes(content)


def explain(error: Exception) -> str:
    if isinstance(error, LatentscanError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"To be read, {advice(error) or f'this needs {error.name}.'}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}."
    if isinstance(error, RecursionError):
        return "The content is nested too deeply."
    if isinstance(error, MemoryError):
        return "Reading the file takes more memory than there is."
    return f"The file is damaged ({type(error).__name__})."  # a parser's own message may quote the document
