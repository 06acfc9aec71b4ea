"""The limits of extraction, from `LATENTSCAN_EXTRACT_*`. docs/files.md describes them."""

import os

from pydantic import PositiveFloat, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from latentscan.errors import LatentscanError


class ExtractSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="LATENTSCAN_EXTRACT_", env_ignore_empty=True, allow_inf_nan=False)

    processes: PositiveInt = min(os.cpu_count() or 1, 8)
    memory_mib: PositiveInt = 2048
    step_seconds: PositiveFloat = 120
    document_seconds: PositiveFloat = 3600


def load_settings(**overrides: float | None) -> ExtractSettings:
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        return ExtractSettings(**given)  # type: ignore[arg-type]
    except ValidationError as error:
        problem = error.errors()[0]
        raise LatentscanError(f"LATENTSCAN_EXTRACT_{str(problem['loc'][0]).upper()}: {problem['msg']}") from None
