"""A review of one document, for tests of the store."""

from latentscan.store.reviews import Seen, review_many


def review(engine, id, verdict, *, reviewer, namespace="default", hash_prefix=None, note=None):
    """Returns the hash of the text that was decided."""
    return review_many(engine, [Seen(namespace, id, hash_prefix)], verdict, reviewer=reviewer, note=note)[0]
