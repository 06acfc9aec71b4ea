"""The objects under an `s3://` URL."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from latentscan.readers.limits import ReadError
from latentscan.readers.sources import BUFFER_BYTES, Source, refused

_CONFIG = Config(connect_timeout=10, retries={"mode": "standard"})


def find_objects(url: str) -> Iterator[Source]:
    """The object or folder of that name (so `docs` leaves out `docs-private`), else every key that starts so."""
    bucket, _, prefix = url[len("s3://") :].partition("/")
    try:
        with _explained():
            client = boto3.Session().client("s3", config=_CONFIG)
            keys = partial(_keys, client, bucket)
            found: Iterable[str]
            if (first := next(keys(prefix), None)) is None:
                raise ReadError("No object has this prefix.")
            if prefix and not prefix.endswith("/") and (next(keys(f"{prefix}/"), None) or first == prefix):
                found = chain([first] if first == prefix else [], keys(f"{prefix}/"))
            else:
                found = keys(prefix)
            for key in found:
                yield Source(f"s3://{bucket}/{key}", partial(_download, client, bucket, key))
    except ReadError as error:
        yield refused(url, str(error))


def _keys(client: Any, bucket: str, prefix: str) -> Iterator[str]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for item in page.get("Contents", []):
            if item["Size"] or not item["Key"].endswith("/"):  # consoles make an empty object for each folder
                yield item["Key"]


@contextmanager
def _download(client: Any, bucket: str, key: str) -> Iterator[BufferedReader]:
    """To disk first: rows are scored slowly, and S3 drops a connection that is read at that pace."""
    with TemporaryFile() as copy:
        with _explained():
            shutil.copyfileobj(client.get_object(Bucket=bucket, Key=key)["Body"], copy)
        copy.seek(0)
        with open(copy.fileno(), "rb", BUFFER_BYTES, closefd=False) as stream:
            yield stream


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise ReadError(f"S3: {error}") from None
