class DetectorError(Exception):
    """A failure whose message names the cause and, where there is one, the fix."""


class BundleError(DetectorError):
    """A bundle is missing, damaged, or of a format that this release cannot read."""
