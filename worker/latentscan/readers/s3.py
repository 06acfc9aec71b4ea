"""The objects under an `s3://` URL."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from io import BufferedReader, BytesIO, RawIOBase
from itertools import chain
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from latentscan.readers.limits import ReadError
from latentscan.readers.sources import BUFFER_BYTES, Source, refused

_CONFIG = Config(connect_timeout=10, retries={"mode": "standard"})
_OBJECTS_AHEAD = 8  # most objects are small, so their time is all round trips
_RANGE_BYTES = 4 * 2**20

Listed = dict[str, Any]


def find_objects(url: str) -> Iterator[Source]:
    bucket, _, prefix = url[len("s3://") :].partition("/")
    ahead: deque[Source] = deque()
    with ThreadPoolExecutor(_OBJECTS_AHEAD) as pool:
        try:
            with _explained():
                client = boto3.Session().client("s3", config=_CONFIG)
                for listed in _matching(client, bucket, prefix):
                    opener = partial(BufferedReader, _Download(client, bucket, listed, pool), BUFFER_BYTES)
                    ahead.append(Source(f"s3://{bucket}/{listed['Key']}", opener))
                    if len(ahead) > _OBJECTS_AHEAD:
                        yield ahead.popleft()
        except ReadError as error:
            ahead.append(refused(url, str(error)))
        yield from ahead


def _matching(client: Any, bucket: str, prefix: str) -> Iterable[Listed]:
    """The object or folder of that name (so `docs` leaves out `docs-private`), else every key that starts so."""
    under_prefix = _list(client, bucket, prefix)
    if (first := next(under_prefix, None)) is None:
        raise ReadError("No object has this prefix.")
    if prefix and not prefix.endswith("/"):
        named = chain([first] if first["Key"] == prefix else [], _list(client, bucket, f"{prefix}/"))
        if first_named := next(named, None):
            return chain([first_named], named)
    return chain([first], under_prefix)


def _list(client: Any, bucket: str, prefix: str) -> Iterator[Listed]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for listed in page.get("Contents", []):
            if listed["Size"] or not listed["Key"].endswith("/"):  # consoles make an empty object for each folder
                yield listed


class _Download(RawIOBase):
    """A range at a time: rows are scored slowly, and S3 drops a connection that is read at that pace."""

    def __init__(self, client: Any, bucket: str, listed: Listed, pool: Executor) -> None:
        self._get = partial(client.get_object, Bucket=bucket, Key=listed["Key"], IfMatch=listed["ETag"])
        self._size = listed["Size"]
        self._pool = pool
        self._received = 0
        self._range = BytesIO()
        self._next_range = pool.submit(self._fetch, 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._range.readinto(buffer):
            return count
        content = self._next_range.result()
        self._received += len(content)
        self._range, self._next_range = BytesIO(content), self._pool.submit(self._fetch, self._received)
        return self._range.readinto(buffer)

    def _fetch(self, start: int) -> bytes:
        if start >= self._size:
            return b""
        with _explained():
            return bytes(self._get(Range=f"bytes={start}-{start + _RANGE_BYTES - 1}")["Body"].read())


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise ReadError(f"S3: {error}") from None
