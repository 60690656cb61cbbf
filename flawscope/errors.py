"""The errors that users can cause or mend. Each message names the cause and the remedy."""


class FlawscopeError(Exception):
    """The base of the errors below."""


class ImageError(FlawscopeError, ValueError):
    """An image cannot be inspected."""


class RecipeError(FlawscopeError, ValueError):
    """A recipe cannot be made, read or used."""


class DatasetError(FlawscopeError, ValueError):
    """A folder of labelled images cannot be read."""


class EngineError(FlawscopeError, RuntimeError):
    """A network cannot be exported or run."""


class ServerError(FlawscopeError, RuntimeError):
    """Triton cannot be started, or has stopped."""


class UnavailableError(ServerError):
    """The server cannot take this request now. Another one may."""


class RecordsError(FlawscopeError, RuntimeError):
    """The log of inspections cannot be written or read."""


class ConsoleError(FlawscopeError, ValueError):
    """The console cannot do what a person asked."""


class EnrolmentWarning(UserWarning):
    """Enrolment succeeded, but has something to say about the good images."""
