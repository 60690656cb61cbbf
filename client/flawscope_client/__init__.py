"""Sends images to a Flawscope server over gRPC."""

from flawscope_client.client import AsyncClient, Client
from flawscope_client.errors import (
    AccessError,
    BusyError,
    ClientError,
    ImageError,
    ServerError,
    SourceError,
    TimedOutError,
    UnavailableError,
    UnknownRecipeError,
)
from flawscope_client.folders import watch
from flawscope_client.result import Defect, Page, Result, ZoneResult
from flawscope_client.streams import frames

__all__ = [
    "AccessError",
    "AsyncClient",
    "BusyError",
    "Client",
    "ClientError",
    "Defect",
    "ImageError",
    "Page",
    "Result",
    "ServerError",
    "SourceError",
    "TimedOutError",
    "UnavailableError",
    "UnknownRecipeError",
    "ZoneResult",
    "frames",
    "watch",
]
