"""Named blobs with conditional writes, in an S3 bucket or a folder."""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from latentscan.errors import LatentscanError


class RegistryUnreachable(LatentscanError):
    pass


class LostRace(LatentscanError):
    """Someone else wrote first."""


class Blob(NamedTuple):
    content: bytes
    tag: str  # changes whenever the content does


class Storage(Protocol):
    def prepare_to_write(self) -> None: ...

    def read(self, key: str) -> Blob | None: ...

    def write(self, key: str, content: bytes) -> None: ...

    def swap(self, key: str, content: bytes, expected_tag: str | None) -> None:
        """Write only if the key still has this tag (None: is still absent); otherwise raise LostRace."""

    def names(self, folder: str) -> list[str]: ...


def open_storage(url: str) -> Storage:
    """A refusal never quotes the URL, and a URL that is accepted holds no secret, so it may be printed."""
    if found := re.fullmatch(r"(?i:s3)://([\w.-]+)(/[^?]*)?", url):
        return Bucket(found[1], (found[2] or "").strip("/"))
    if "://" in url or re.match(r"[^/]*:.*@", url):
        raise LatentscanError(
            "LATENTSCAN_BUNDLES_URL must be s3://bucket/prefix or the path of a folder, with no credentials in it. "
            "Give those as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return Folder(Path(url).expanduser().absolute())


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def prepare_to_write(self) -> None:
        with self._explained():
            self._root.mkdir(parents=True, exist_ok=True)

    def read(self, key: str) -> Blob | None:
        with self._explained():
            try:
                content = (self._root / key).read_bytes()
            except FileNotFoundError:
                self._root.stat()  # a volume that is not mounted is not an empty registry
                return None
        return Blob(content, hashlib.sha256(content).hexdigest())

    def write(self, key: str, content: bytes) -> None:
        path = self._root / key
        partial = path.with_name(f".{path.name}.{os.urandom(8).hex()}")
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)

    def swap(self, key: str, content: bytes, expected_tag: str | None) -> None:
        with self._explained(), (self._root / ".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            found = self.read(key)
            if (found.tag if found else None) != expected_tag:
                raise LostRace(key)
            self.write(key, content)

    def names(self, folder: str) -> list[str]:
        with self._explained():
            self._root.stat()
            return [path.name for path in (self._root / folder).glob("[!.]*")]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RegistryUnreachable(f"Cannot use the registry in {self._root}: {error.strerror}.") from error


class Bucket:
    def __init__(self, bucket: str, prefix: str) -> None:
        import boto3
        from botocore.config import Config

        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        # boto3's own limits would let one silent connection stop a worker's polling for minutes.
        config = Config(connect_timeout=3, read_timeout=5, retries={"mode": "standard", "total_max_attempts": 2})
        with self._explained():
            self._s3 = boto3.Session().client("s3", config=config)

    def prepare_to_write(self) -> None:
        """Some S3 servers accept the conditions and ignore them, which would lose an operator's change in silence."""
        # Not empty: after an empty PUT, some releases of boto3 give its status to the next request too.
        key, content = "conditional-write-check", b"check"
        self._put(key, content)
        if self._put(key, content, IfNoneMatch="*") or self._put_if_match(key, content, "0" * 32):
            raise LatentscanError(
                "This S3 server ignores conditional writes (If-Match, If-None-Match), so it cannot hold a registry. "
                "Use one that honours them, or a folder."
            )

    def read(self, key: str) -> Blob | None:
        with self._explained(), suppress(self._s3.exceptions.NoSuchKey):
            response = self._s3.get_object(Bucket=self._bucket, Key=self._prefix + key)
            return Blob(response["Body"].read(), response["ETag"])
        return None

    def write(self, key: str, content: bytes) -> None:
        self._put(key, content)

    def swap(self, key: str, content: bytes, expected_tag: str | None) -> None:
        if self._put_if_match(key, content, expected_tag) if expected_tag else self._put(key, content, IfNoneMatch="*"):
            return
        found = self.read(key)
        if not found or found.content != content:  # equal: boto3 repeated a write whose answer was lost
            raise LostRace(key)

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"
        with self._explained():
            pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=prefix)
            return [item["Key"].removeprefix(prefix) for page in pages for item in page.get("Contents", [])]

    def _put_if_match(self, key: str, content: bytes, tag: str) -> bool:
        """The standard quotes the tag, and Ceph and Spaces match it only without quotes. Both tries are conditional."""
        bare = tag.strip('"')
        return self._put(key, content, IfMatch=f'"{bare}"') or self._put(key, content, IfMatch=bare)

    def _put(self, key: str, content: bytes, **condition: Any) -> bool:
        with self._explained():
            try:
                self._s3.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content, **condition)
            except self._s3.exceptions.ClientError as error:
                if condition and error.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412):
                    return False
                raise
        return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError, ValueError) as error:  # ValueError: of an endpoint that is no URL
            cause = re.sub(r"(//|endpoint: )\S*@", r"\1***@", str(error))  # AWS_ENDPOINT_URL may hold a login
            raise RegistryUnreachable(f"Cannot use the registry s3://{self._bucket}/{self._prefix}: {cause}") from None
