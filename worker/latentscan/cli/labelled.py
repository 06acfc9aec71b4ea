"""Label parsing, for `calibrate`."""

from latentscan.service.labels import labels_of

__all__ = ["labels_of"]
