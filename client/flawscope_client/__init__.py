"""Sends images to a Flawscope server over gRPC."""

from flawscope_client.client import AsyncClient, Client
from flawscope_client.errors import (
    ClientError,
    ImageError,
    ServerError,
    TimedOutError,
    UnavailableError,
    UnknownRecipeError,
)
from flawscope_client.result import Defect, Page, Result

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "Defect",
    "ImageError",
    "Page",
    "Result",
    "ServerError",
    "TimedOutError",
    "UnavailableError",
    "UnknownRecipeError",
]
