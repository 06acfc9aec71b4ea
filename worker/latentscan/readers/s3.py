"""The objects under an `s3://` URL."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain
from typing import IO, Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from latentscan.readers.limits import ReadError, SourceUnavailable

_CONFIG = Config(connect_timeout=10, retries={"mode": "standard"}, max_pool_connections=32)
_OUR_OWN_FAULT = frozenset({"ExpiredToken", "InvalidAccessKeyId", "SignatureDoesNotMatch", "RequestTimeout"})

Listed = dict[str, Any]


def list_objects(url: str) -> Iterator[tuple[str, str]]:
    """The URL and ETag of each."""
    bucket, prefix = _split(url)
    with _explained():
        for listed in _matching(bucket, prefix):
            yield f"s3://{bucket}/{listed['Key']}", listed["ETag"]


def download(url: str, etag: str | None, into: IO[bytes], most_bytes: int | None = None) -> None:
    bucket, key = _split(url)
    with _explained():
        answer = _client().get_object(Bucket=bucket, Key=key)
        with answer["Body"]:
            if etag and answer["ETag"].strip('"') != etag.strip('"'):  # servers disagree on quotes in If-Match
                raise ReadError("The object changed after it was listed. Send it again.")
            if most_bytes is not None and answer["ContentLength"] > most_bytes:
                raise ReadError(f"The file is larger than the limit of {most_bytes >> 20} MiB.")
            shutil.copyfileobj(answer["Body"], into, 2**20)  # boto3's own stream, which checks the length


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url[len("s3://") :].partition("/")
    return bucket, key


def _client() -> Any:
    return _client_for(os.getpid(), tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))


@lru_cache(maxsize=1)
def _client_for(process_id: int, environment: tuple[tuple[str, str], ...]) -> Any:
    """Making a client takes longer than fetching most objects."""
    return boto3.Session().client("s3", config=_CONFIG)


def _matching(bucket: str, prefix: str) -> Iterable[Listed]:
    """The object or folder of that name (so `docs` leaves out `docs-private`), else every key that starts so."""
    under_prefix = _list(bucket, prefix)
    if (first := next(under_prefix, None)) is None:
        raise ReadError("No object has this prefix.")
    if prefix and not prefix.endswith("/"):
        named = chain([first] if first["Key"] == prefix else [], _list(bucket, f"{prefix}/"))
        if first_named := next(named, None):
            return chain([first_named], named)
    return chain([first], under_prefix)


def _list(bucket: str, prefix: str) -> Iterator[Listed]:
    for page in _client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for listed in page.get("Contents", []):
            if listed["Size"] or not listed["Key"].endswith("/"):  # consoles make an empty object for each folder
                yield listed


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ParamValidationError:
        raise ReadError("S3: this is not a valid bucket and key.") from None
    except BotoCoreError as error:
        raise SourceUnavailable(f"S3: {error}") from None
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        may_pass = status >= 500 or status == 429 or error.response.get("Error", {}).get("Code") in _OUR_OWN_FAULT
        raise (SourceUnavailable if may_pass else ReadError)(f"S3: {error}") from None
