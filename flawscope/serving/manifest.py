"""What a server serves. The launcher writes manifests, the backends read them, and one file names the current one."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from flawscope.io import cache
from flawscope.io.atomic import replacing
from flawscope.runtimes.target import Target


class Manifest(BaseModel):
    """Engines, banks and thresholds that belong together. It never changes once it is written."""

    target: Target
    calibrations: dict[str, Path]  # folders, by the name that clients use; a relative one lies in the home
    broken: dict[str, str]  # what is wrong with a recipe. An earlier revision of it may still be served.
    engines: dict[str, str]  # Triton model names, by the JSON of their network
    hosted: list[str] = []  # likewise, the encoders that `detect` runs itself, so that no features leave it

    @property
    def name(self) -> str:
        return cache.fingerprint(self.model_dump(mode="json"))


@dataclass(frozen=True)
class Home:
    """The folder around a model repository."""

    folder: Path

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def closing(self) -> Path:
        """While this exists, no request is admitted."""
        return self.folder / "closing"

    def add(self, manifest: Manifest) -> None:
        self._write(f"manifests/{manifest.name}.json", manifest.model_dump_json())

    def read(self, name: str) -> Manifest:
        return Manifest.model_validate_json((self.folder / "manifests" / f"{int(name, 16):016x}.json").read_bytes())

    def point_at(self, manifest: Manifest) -> None:
        self._write("current", manifest.name)

    def current(self) -> str:
        return (self.folder / "current").read_text("ascii")

    def _write(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as partial:
            partial.write_text(text, "utf-8")
