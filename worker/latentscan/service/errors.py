from latentscan.errors import LatentscanError


class InvalidRequest(LatentscanError):
    """What was asked makes no sense, or is past a limit."""


class Conflict(LatentscanError):
    """What was asked does not fit what is stored. Nothing was changed."""
