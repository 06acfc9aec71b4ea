"""From a file's name to its id."""

import re

from latentscan.document import content_hash

STDIN = "stdin"
_MAX_NAME_BYTES = 1900  # leaves room in an id for a row number
# No bucket's name holds a colon or an at sign. A secret may hold slashes and at signs, or be given with no bucket.
_CREDENTIALS = re.compile(r"(?i)(s3://)(?:[^/]*:.*@|[^/]*@|[^/]*:.*)", re.DOTALL)


def without_credentials(name: str) -> str:
    found = _CREDENTIALS.match(name)
    return f"{found[1]}***@{name[found.end() :]}" if found else name


def id_of(name: str) -> str:
    """One that Postgres can keep, and that no other name has."""
    name = without_credentials(name)
    if name.isascii() and "\0" not in name and len(name) <= _MAX_NAME_BYTES:
        return name
    encoded = name.encode("utf-8", "backslashreplace").replace(b"\0", rb"\0")
    if len(encoded) > _MAX_NAME_BYTES:
        encoded = content_hash(name).encode() + b"..." + encoded[-1000:]
    return encoded.decode("utf-8", "ignore")
