"""Why a part got no verdict. None of these may be taken for a pass."""


class ClientError(Exception):
    """The base of the errors below."""


class ImageError(ClientError, ValueError):
    """The image cannot be inspected. Sending it again will not help."""


class UnknownRecipeError(ClientError, LookupError):
    """The server does not serve that recipe."""


class UnavailableError(ClientError, ConnectionError):
    """The server cannot be reached, or is not ready."""


class BusyError(UnavailableError):
    """The server's queue is full."""


class AccessError(ClientError, PermissionError):
    """The server did not accept the token."""


class SourceError(ClientError, OSError):
    """A watched folder or a stream cannot be read, or a video is not whole."""


class TimedOutError(ClientError, TimeoutError):
    """No answer came within the timeout."""


class ServerError(ClientError, RuntimeError):
    """The server failed on this request."""


SERVERS_FAULT = (UnavailableError, TimedOutError, ServerError)  # Another server may well answer.
