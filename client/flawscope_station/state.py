"""What a station keeps across restarts, in files through which other commands can also reach it."""

import hashlib
import os
from pathlib import Path

import platformdirs

from flawscope_client.client import Master
from flawscope_station.settings import Settings


class State:
    def __init__(self, settings: Settings, file: Path) -> None:
        key = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:16]
        self.folder = settings.state or platformdirs.user_state_path("flawscope-station") / key
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self.outbox = self.folder / "outbox.sqlite"
        self._lock, self._number = self.folder / "locked", self.folder / "number"
        self._number.touch()

    def number(self) -> int:
        return int.from_bytes(self._number.read_bytes()[:8], "little")

    def keep_number(self, number: int) -> None:
        """In place and with no wait for the disk, since a trigger is waiting."""
        with self._number.open("r+b") as file:
            file.write(number.to_bytes(8, "little"))

    def is_locked(self) -> bool:
        return self._lock.exists()

    def keep_locked(self, locked: bool) -> None:
        if not locked:
            return self._lock.unlink(missing_ok=True)
        with self._lock.open("wb") as file:
            return os.fsync(file.fileno())

    def announce_master(self, master: Master) -> None:
        self.take_master()
        (self.folder / f"{master}-master").touch()

    def take_master(self) -> Master | None:
        """What the next part was announced to be, once."""
        masters: tuple[Master, ...] = ("bad", "good")
        for master in masters:
            if (path := self.folder / f"{master}-master").exists():
                path.unlink(missing_ok=True)
                return master
        return None
