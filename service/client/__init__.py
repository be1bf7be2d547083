"""The Python client of a lodserve server, sync and async."""

from .calls import ServerError
from .clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client", "ServerError"]
