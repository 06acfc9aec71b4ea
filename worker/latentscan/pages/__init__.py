"""The review pages, rendered on the server. `latentscan serve` runs them beside the API."""

from latentscan.pages.app import create_app

__all__ = ["create_app"]
