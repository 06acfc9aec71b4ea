class LatentscanError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""
