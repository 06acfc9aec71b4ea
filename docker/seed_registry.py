"""Give a new registry its bucket and the shipped default bundle. One that has an active version is left alone."""

from contextlib import suppress
from urllib.parse import urlsplit

import boto3

from latentscan.registry.operations import Operator
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan.store.database import connect
from latentscan_models.bundle.manifest import locate, verify

url = Settings().bundles_url
s3 = boto3.client("s3")
with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
    s3.create_bucket(Bucket=urlsplit(url).netloc)

registry = Registry(url)
if registry.pointer().active is None:
    folder = locate("default")
    version = verify(folder).version
    if version not in {publication.release.version for publication in registry.publications()}:
        registry.publish(folder, version)
    Operator(registry, connect()).promote(version, if_active="none")
    print(f"Promoted {version}.")
