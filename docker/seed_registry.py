"""Give a new registry its bucket and the shipped default bundle. One that has an active version is left alone."""

import sys
from urllib.parse import urlsplit

import boto3

from latentscan.registry.mirror import read_mirror
from latentscan.registry.operations import Operator
from latentscan.registry.pointer import NEVER
from latentscan.registry.versions import Registry
from latentscan.settings import Settings
from latentscan.store.database import connect
from latentscan_models.bundle.manifest import locate, verify

url = Settings().bundles_url
s3 = boto3.client("s3")
bucket = urlsplit(url).netloc
if bucket not in {each["Name"] for each in s3.list_buckets()["Buckets"]}:
    s3.create_bucket(Bucket=bucket)
# For 15 seconds after its start, SeaweedFS holds every write but the first. The registry would not wait so long.
for _ in range(3):
    s3.put_object(Bucket=bucket, Key="ready", Body=b"ready")
s3.delete_object(Bucket=bucket, Key="ready")

registry = Registry(url)
if registry.pointer().active is None:
    engine = connect()
    if read_mirror(engine).changed_at != NEVER:  # promoting the default would silently replace the operator's choice
        sys.exit("This registry is empty, but Postgres has followed one. Copy that one here: see docs/deployment.md.")
    folder = locate("default")
    version = verify(folder).version
    if version not in {publication.release.version for publication in registry.publications()}:
        registry.publish(folder, version)
    Operator(registry, engine).promote(version, if_active="none")
    print(f"Promoted {version}.")
