"""Every setting, read from `LATENTSCAN_*` environment variables. docs/settings.md describes them."""

import os
import pkgutil
import re
from pathlib import Path
from string import digits
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from latentscan.errors import LatentscanError

if TYPE_CHECKING:
    from latentscan_models.scorer import Scorer

DEFAULT_SCORER = "latentscan_models.scorer:load_scorer"

_SCHEMES = {
    "redis_url": ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel"),
    "database_url": ("postgresql", "postgres", "postgresql+psycopg"),
}


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "latentscan"


class Settings(BaseSettings):
    """Keyword arguments that are not None override the environment."""

    model_config = SettingsConfigDict(env_prefix="LATENTSCAN_", env_ignore_empty=True, frozen=True, allow_inf_nan=False)

    redis_url: str | None = Field(None, repr=False)
    database_url: str | None = Field(None, repr=False)
    bundles_url: str | None = Field(None, repr=False)
    url: str | None = Field(None, repr=False)  # of `latentscan serve`, for a client that has no Redis and Postgres
    key: str | None = Field(None, repr=False)
    redis_timeout_seconds: PositiveFloat = 10
    database_timeout_seconds: PositiveFloat = 30
    accept_redis_data_loss: bool = False

    max_queued_documents: PositiveInt = 1_000_000
    max_queued_bytes: PositiveInt = 512 * 2**20
    enqueue_timeout_seconds: float = Field(60, ge=0)

    device: str = "auto"
    early_exit: bool = True
    scorer: str = DEFAULT_SCORER
    cache_dir: Path = Field(default_factory=_user_cache)
    bundle_poll_seconds: PositiveFloat = 2

    worker_only: Literal["score", "extract"] | None = None
    allowed_s3_prefixes: Annotated[list[str], NoDecode] = []
    batch_documents: PositiveInt = 512
    batch_bytes: PositiveInt = 256 * 2**10
    claim_seconds: PositiveFloat = 30
    hang_seconds: PositiveFloat = 60
    shutdown_seconds: PositiveFloat = 20

    keep_text: bool = True
    retention_days: PositiveFloat | None = None

    metrics_host: str = "127.0.0.1"
    metrics_port: int = Field(9464, ge=0, le=65535)
    log_format: Literal["text", "json"] = "text"

    def __init__(self, **overrides: Any) -> None:
        try:
            super().__init__(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:  # its own message would quote the value, which may hold a password
            problems = (
                f"LATENTSCAN_{str(problem['loc'][0]).upper()}: {problem['msg'].removeprefix('Value error, ')}"
                for problem in error.errors()
            )
            raise LatentscanError("; ".join(problems)) from None

    @field_validator("redis_url", "database_url")
    @classmethod
    def _check_url(cls, url: str | None, info: ValidationInfo) -> str | None:
        """Refuse a URL in which part of the password would be taken for a host, port or path, and so be printed."""
        if url is None:
            return None
        schemes = _SCHEMES[str(info.field_name)]
        if not url.startswith(tuple(f"{scheme}://" for scheme in schemes)):
            raise ValueError(f"must start with {schemes[0]}://")
        try:
            parts = urlsplit(url)
            ports = [address.rpartition("]")[2].partition(":")[2] for address in parts.netloc.split("@")[-1].split(",")]
            # In a query, an @ is part of a user name or a password if such an option holds it.
            after_host = (
                parts.path + parts.fragment + re.sub(r"\b(sentinel_)?(user|username|password)=[^&]*", "", parts.query)
            )
            well_formed = parts.netloc.count("@") <= 1 and "@" not in after_host and "".join(ports).strip(digits) == ""
        except ValueError:
            well_formed = False
        if not well_formed:
            raise ValueError("is not a valid URL; percent-encode any of @ / ? # [ ] in the password")
        return url

    @field_validator("allowed_s3_prefixes", mode="before")
    @classmethod
    def _split_prefixes(cls, given: str | list[str]) -> list[str]:
        prefixes = [each.strip() for each in given.split(",") if each.strip()] if isinstance(given, str) else given
        if not all(re.fullmatch(r"s3://[\w.{}-]+(/.*)?", prefix) for prefix in prefixes):
            raise ValueError("must be prefixes like s3://bucket/folder/, with commas between them and no credentials")
        return prefixes

    def load_scorer(self, folder: Path, reuse: "Scorer | None" = None) -> "Scorer":
        """The bundle in `folder`, ready to score. Backbones that `reuse` holds are not loaded again."""
        try:
            load = pkgutil.resolve_name(self.scorer)
        except (ImportError, AttributeError, ValueError) as error:
            raise LatentscanError(f"LATENTSCAN_SCORER must name a function as module:name. {error}") from error
        scorer: Scorer = load(folder, device=self.device, early_exit=self.early_exit, reuse=reuse)
        return scorer

    def required(self, name: Literal["redis_url", "database_url"]) -> str:
        url: str | None = getattr(self, name)
        if url is None:
            raise LatentscanError(
                f"LATENTSCAN_{name.upper()} is not set. Set it to a {_SCHEMES[name][0]}:// URL; "
                "to try it on this machine, keep `latentscan up` running and `source .latentscan/env`."
            )
        return url
