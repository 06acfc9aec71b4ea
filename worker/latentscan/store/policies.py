"""A namespace's default kind and its strictness. Changing them runs no model: stored scores are judged again."""

from dataclasses import asdict, dataclass

from sqlalchemy import Engine, select, text
from sqlalchemy.dialects.postgresql import insert

from latentscan.store.audit import record
from latentscan.store.database import allow_long_work, autocommit, lock
from latentscan.store.errors import InvalidPolicy
from latentscan.store.feed import Flips, refresh
from latentscan.store.schema import mirror, policies, thresholds
from latentscan_models.assessment import KINDS, Kind

# A review holds for one kind, so a reviewed text can flip too.
AT_STAKE = """
    FROM latentscan.documents d
    WHERE d.namespace = :namespace AND d.content_hash IN (
        SELECT content_hash FROM latentscan.contested_verdicts
        UNION SELECT content_hash FROM latentscan.reviews WHERE namespace = :namespace
    )
"""
PREVIEW = text(f"""
    SELECT j.verdict, count(*)
    FROM (SELECT d {AT_STAKE} AND d.latest) at_stake,
         latentscan.judge(d, coalesce((d).kind, :kind), :false_alarm_rate) j
    WHERE j.verdict <> (d).verdict GROUP BY 1
""")


@dataclass(frozen=True, slots=True)
class Policy:
    namespace: str
    kind: Kind = "content"  # of documents that are sent without one
    false_alarm_rate: float | None = None  # None: each bundle's own threshold

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InvalidPolicy(f"The kind must be {' or '.join(KINDS)}.")
        if self.false_alarm_rate is not None and not 0 < self.false_alarm_rate < 1:
            raise InvalidPolicy("The false-alarm rate must lie between 0 and 1, such as 0.01 for 1%.")


def policy_of(engine: Engine, namespace: str) -> Policy:
    with autocommit(engine) as connection:
        row = connection.execute(select(policies).where(policies.c.namespace == namespace)).first()
    return Policy(namespace) if row is None else Policy(*row)


def all_policies(engine: Engine) -> list[Policy]:
    """Those that have been set."""
    with autocommit(engine) as connection:
        return [Policy(*row) for row in connection.execute(select(policies).order_by(policies.c.namespace))]


def ladder_of(engine: Engine, kind: Kind) -> list[float]:
    """The false-alarm rates that the active bundle can serve, lowest first."""
    query = select(thresholds.c.rate).where(thresholds.c.bundle == mirror.c.active, thresholds.c.kind == kind)
    with autocommit(engine) as connection:
        return sorted(connection.scalars(query))


def preview(engine: Engine, policy: Policy) -> Flips:
    """What `set_policy` would change now. Writes nothing."""
    with autocommit(engine) as connection:
        return Flips.counted(connection.execute(PREVIEW, asdict(policy)))


def set_policy(engine: Engine, policy: Policy, *, by: str, note: str | None = None) -> Flips:
    values = asdict(policy)
    rate = "the bundle's own" if policy.false_alarm_rate is None else f"{policy.false_alarm_rate:g}"
    with engine.begin() as connection:
        lock(connection)
        allow_long_work(connection)
        connection.execute(
            insert(policies).values(values).on_conflict_do_update(index_elements=["namespace"], set_=values)
        )
        in_words = f"kind {policy.kind}, false-alarm rate {rate}"
        record(connection, policy.namespace, "policy", policy.namespace, in_words, by=by, note=note)
        hashes = connection.scalars(text(f"SELECT DISTINCT d.content_hash {AT_STAKE}"), values).all()
        return refresh(connection, hashes, "policy")
