"""The precision that a server was swapped to, kept beside its records so that a restart does not undo it."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from flawscope.errors import ServerError
from flawscope.io import cache
from flawscope.io.atomic import replacing, sole_writer
from flawscope.serving import control

_BY_PORT = TypeAdapter(dict[int, str | None])  # the latest last; None for a server that was not swapped


@dataclass(frozen=True)
class KeptSwap:
    """Servers may share their records. One is known by its recipes and, among those that share these too, its port."""

    records: Path
    recipes: Path
    port: int

    @property
    def file(self) -> Path:
        return self.records / "swaps" / f"{cache.fingerprint(os.path.normpath(self.recipes.absolute()))}.json"

    def precision(self) -> str | None:
        try:
            known = self._read()
        except ValidationError:
            raise ServerError(f"{self.file} is damaged, so the last swap is unknown. Give --precision.") from None
        if self.port in known:
            return known[self.port]
        running = control.running_ports()  # On a new port, it is the server that last stopped.
        return next((precision for port, precision in reversed(known.items()) if port not in running), None)

    def keep(self, precision: str | None) -> None:
        self.file.parent.mkdir(exist_ok=True)
        with sole_writer(self.file):
            try:
                others = {port: each for port, each in self._read().items() if port != self.port}
            except ValidationError:
                others = {}
            with replacing(self.file) as partial:
                partial.write_bytes(_BY_PORT.dump_json(others | {self.port: precision}))

    def _read(self) -> dict[int, str | None]:
        return _BY_PORT.validate_json(self.file.read_bytes()) if self.file.exists() else {}
