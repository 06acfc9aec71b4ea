"""`Client` and its asyncio twin. Both run the steps of `sending` and `waiting`; only the way they pause differs."""

from latentscan.client.asynchronous import AsyncClient
from latentscan.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
