"""What a server serves: the launcher writes this, and the backends read it."""

from pathlib import Path

from pydantic import BaseModel

from flawscope.runtimes.target import Target


class Catalogue(BaseModel):
    target: Target
    calibrations: dict[str, Path]  # cache folders, by the name that clients use
    broken: dict[str, str]  # why each other recipe is not served
    engines: dict[str, str]  # Triton model names, by the JSON of their network
