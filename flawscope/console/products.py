"""A product: its live recipe in the served folder, and beside that the candidate that people are working on."""

import hashlib
import json
import re
import shutil
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flawscope.console.database import Database, audit
from flawscope.console.labels import file_name
from flawscope.errors import ConsoleError, RecipeError
from flawscope.io.atomic import replacing
from flawscope.recipes import store
from flawscope.recipes.file import Revision
from flawscope.recipes.recipe import Recipe

MOST_FILE_BYTES, MOST_FILES, MOST_WHY = 100 * 10**6, 1000, 500
_NAME = re.compile(r"\w[\w .+-]{0,59}")

Row = dict[str, Any]


@dataclass(frozen=True)
class Product:
    name: str  # as clients call it
    live_file: Path  # It may not exist yet.
    database: Database

    @property
    def folder(self) -> Path:
        return self.database.folder / "products" / hashlib.sha256(self.name.encode()).hexdigest()[:16]

    @property
    def candidate_file(self) -> Path:
        return self.folder / "candidate.recipe"

    def trail(self) -> list[Revision]:
        """Of the live recipe, the oldest first."""
        return store.revisions(self.live_file) if self.live_file.exists() else []

    def live(self) -> Recipe | None:
        return store.load(self.live_file) if self.live_file.exists() else None

    def candidate(self) -> Row | None:
        """What the last job found of it. `base` is the revision that was live when it was begun."""
        row = self.database.row("SELECT * FROM candidates WHERE product = ?", self.name)
        return row and json.loads(row["summary"]) | {"base": row["base"]}

    def working(self) -> Recipe:
        """The candidate, or else the live recipe."""
        if candidate := self.candidate():
            return store.load(self.candidate_file, candidate["revision"])
        if (live := self.live()) is None:
            raise ConsoleError(f'"{self.name}" has no recipe yet. Set it up first.')
        return live

    def uploads(self) -> list[Path]:
        """Good or unsorted images that are yet to be enrolled."""
        return sorted(self.folder.glob("uploads/*/[!.]*"), key=lambda path: path.name)

    def upload(self, name: str, image: bytes, *, into: str = "uploads") -> Path:
        if len(self.uploads()) >= MOST_FILES:
            raise ConsoleError(f"{MOST_FILES:,} images wait already, which is the limit. Enrol those first.")
        self.database.require_room(len(image))
        with replacing(
            path := self.folder / into / hashlib.sha256(image).hexdigest()[:16] / file_name(name)
        ) as partial:
            partial.write_bytes(image)
        return path

    def clear_uploads(self) -> None:
        shutil.rmtree(self.folder / "uploads", ignore_errors=True)

    def studies(self) -> list[Row]:
        """Qualifications, the newest first."""
        rows = self.database.rows("SELECT * FROM studies WHERE product = ? ORDER BY id DESC", self.name)
        return [row | json.loads(row["summary"]) for row in rows]

    def study_page(self, number: int) -> Path:
        return self.database.folder / "studies" / f"{number}.html"

    def sign_off(self, number: int, who: str) -> None:
        study = next((each for each in self.studies() if each["id"] == number), None)
        if study is None or not study["measured"]:
            raise ConsoleError("Only a qualification on both good and defective parts can be signed off.")
        with self.database.changing() as database:
            query = "UPDATE studies SET signed_by = ?, signed_time = ? WHERE id = ? AND signed_by IS NULL"
            if not database.execute(query, (who, time.time(), number)).rowcount:
                raise ConsoleError("It is signed off already.")
            audit(database, who, self.name, f"signed off revision {study['revision']}: {study['outcome']}")

    def publish(self, seen: str, why: str, who: str) -> None:
        """`seen` is the revision that the person was shown."""
        if (candidate := self.candidate()) is None or candidate["revision"] != seen:
            raise ConsoleError("The candidate has changed since this page was shown. Look at it again.")
        # The store refuses if the live recipe has moved on from the base.
        recipe = replace(self.working(), ancestors=frozenset(filter(None, [candidate["base"]])))
        if candidate["base"] is None and self.live_file.exists():
            raise ConsoleError(f'Someone has saved a recipe "{self.name}" meanwhile. Discard this candidate.')
        told = _checked(why) or "; ".join(candidate["differences"]) or "enrolled"
        store.save(recipe, self.live_file, why=told, who=who)
        with self.database.changing() as database:
            database.execute("UPDATE candidates SET base = ? WHERE product = ?", (seen, self.name))
            self._audit_saved(database)

    def restore(self, revision: str, why: str, who: str) -> None:
        store.restore(self.live_file, revision, why=_checked(why), who=who)
        with self.database.changing() as database:
            self._audit_saved(database)

    def _audit_saved(self, database: sqlite3.Connection) -> None:
        """A copy of the recipe's own entry, which outlives its file."""
        entry = _entry(self.name, self.trail()[-1])
        database.execute("INSERT INTO audit VALUES (NULL, :time, :who, :product, :what)", entry)

    def discard(self, who: str) -> None:
        with self.database.changing() as database:
            self.forget_candidate(database)
            audit(database, who, self.name, "discarded the candidate")

    def forget_candidate(self, database: sqlite3.Connection) -> None:
        database.execute("DELETE FROM candidates WHERE product = ?", (self.name,))
        self.candidate_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder / "pictures", ignore_errors=True)


def _entry(product: str, saved: Revision) -> Row:
    when, what = saved.time.timestamp() if saved.time else 0, f"published revision {saved.revision}: {saved.why}"
    return {"time": when, "who": saved.who or "", "product": product, "what": what}


def _checked(why: str) -> str:
    if len(why) > MOST_WHY:
        raise ConsoleError(f"The reason has {len(why):,} characters. Keep it to {MOST_WHY}.")
    return why.strip()


class Products:
    def __init__(self, database: Database, recipes: Path) -> None:
        self._database, self._recipes = database, recipes

    def all(self) -> dict[str, Product]:
        files = {x.stem: x for x in store.recipe_files(self._recipes) if x.stem.isprintable()}
        begun = self._database.rows("SELECT value FROM settings WHERE name LIKE 'product %'")
        files = {row["value"]: self._recipes / f"{row['value']}.recipe" for row in begun} | files
        return {name: Product(name, files[name], self._database) for name in sorted(files, key=str.casefold)}

    def begin(self, name: str, who: str) -> Product:
        if not _NAME.fullmatch(name := " ".join(name.split())):
            raise ConsoleError("Give a name of up to 60 letters, digits, spaces, dots and hyphens.")
        if name.casefold() in map(str.casefold, self.all()):
            raise ConsoleError(f'There is a product "{name}" already. Open that, or choose another name.')
        with self._database.changing() as database:
            database.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (f"product {name}", name))
            audit(database, who, name, "began the product")
        return self.all()[name]

    def abandon(self, product: Product, who: str) -> None:
        if product.live_file.exists():
            raise ConsoleError(f'"{product.name}" is live, and cannot be removed here. Move its file on the server.')
        with self._database.changing() as database:
            product.forget_candidate(database)
            database.execute("DELETE FROM settings WHERE name = ?", (f"product {product.name}",))
            audit(database, who, product.name, "removed the product")
        shutil.rmtree(product.folder, ignore_errors=True)

    def revisions(self) -> list[Row]:
        """Every live recipe's trail, which also has what was done by command."""
        found = []
        for name, product in self.all().items():
            with suppress(RecipeError):
                found += [_entry(name, each) for each in product.trail()]
        return found
