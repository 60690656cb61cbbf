"""One job. It calls the functions that the commands call, and changes only the product's candidate."""

import json
import shutil
import sqlite3
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flawscope
from flawscope import progress
from flawscope.console import areas, summaries
from flawscope.console.database import Database, audit
from flawscope.console.jobs import Jobs, give_way
from flawscope.console.labels import Labels
from flawscope.console.products import Product, Products
from flawscope.errors import ConsoleError, FlawscopeError
from flawscope.io.atomic import replacing
from flawscope.recipes import enrolment, revising, settings
from flawscope.recipes.conclusions import concluded
from flawscope.recipes.recipe import Recipe
from flawscope.reports import qualification
from flawscope.runtimes.target import choose

Commit = Callable[[sqlite3.Connection], object]  # It runs only if the job still stands, and gives the job's answer.


@dataclass(frozen=True)
class Work:
    product: Product
    who: str
    given: dict[str, Any]
    engine: dict[str, Any]
    scratch: Path

    def trial(self, *, apart: bool) -> Path | None:
        folder = self.scratch / str(time.time_ns()) / ("sign-off" if apart else "labelled")
        return Labels(self.product.database).write_trial(self.product.name, apart, folder)

    def enrol(self) -> Commit:
        product, images, chosen = self.product, self.product.uploads(), self.given["settings"]
        if product.candidate() or product.live_file.exists():
            new = enrolment.with_images(settings.with_settings(product.working(), chosen), images)
            new = concluded(new, choose(**self.engine))
        else:
            new = flawscope.enroll(images, product.name, **chosen, **self.engine)
        keep = self._candidate(new)

        def commit(database: sqlite3.Connection) -> None:
            keep(database)
            for path in images:
                path.unlink(missing_ok=True)

        return commit

    def rule(self) -> Commit:
        old = self.product.working()
        good, bad = ([x for x in old.references if x.sha256 in self.given[side]] for side in ("good", "defective"))
        return self._candidate(flawscope.overrule(old, good=good, defective=bad, **self.engine))

    def change(self) -> Commit:
        old = self.product.working()
        return self._candidate(flawscope.change(old, **areas.as_settings(self.given, old), **self.engine).recipe)

    def tune(self) -> Commit:
        if (trial := self.trial(apart=False)) is None:
            raise ConsoleError("There are no labels to tune on. Decide some parts in Review, or add some here.")
        tuned = flawscope.tune(self.product.working(), trial, **self.given, **self.engine)
        return self._candidate(tuned.recipe, [each.replace(f"{trial}/", "") for each in tuned.conflicts])

    def compare(self) -> Commit:
        return self._candidate(self.product.working())

    def _candidate(self, new: Recipe, conflicts: list[str] | None = None) -> Commit:
        product, live, earlier = self.product, self.product.live(), self.product.candidate()
        check = self.trial(apart=True) or self.trial(apart=False)
        summary = summaries.of_candidate(product, live, flawscope.compare(live or new, new, check=check, **self.engine))
        made = revising.differences(product.working(), new) if earlier or live else ["enrolled"]
        product.folder.mkdir(parents=True, exist_ok=True)
        new.save(product.candidate_file, who=self.who, force=True)
        base = earlier["base"] if earlier else live and live.revision

        def commit(database: sqlite3.Connection) -> None:
            row = (product.name, base, json.dumps(summary | {"conflicts": conflicts or []}))
            database.execute("INSERT OR REPLACE INTO candidates VALUES (?, ?, ?)", row)
            if made:
                audit(database, self.who, product.name, f"made candidate {new.revision}: {'; '.join(made)}")

        return commit

    def qualify(self) -> Commit:
        trial = None if self.given.pop("drawn_only") else self.trial(apart=True) or self.trial(apart=False)
        study = flawscope.qualify(recipe := self.product.working(), trial, **self.given, **self.engine)
        qualification.write_page(study, page := self.scratch / "page.html")
        # Its parts lay in a scratch folder, which would mean nothing to a reader.
        text = page.read_text("utf-8").replace(str(trial), "the console's labels") if trial else page.read_text("utf-8")

        def commit(database: sqlite3.Connection) -> None:
            row = (time.time(), self.who, self.product.name, recipe.revision, json.dumps(summaries.of_study(study)))
            number = database.execute("INSERT INTO studies VALUES (NULL, ?, ?, ?, ?, ?, NULL, NULL)", row).lastrowid
            with replacing(self.product.study_page(number or 0)) as partial:
                partial.write_text(text, "utf-8")
            audit(database, self.who, self.product.name, f"qualified revision {recipe.revision}: {study.outcome}")

        return commit

    def try_(self) -> Commit:
        inspector = flawscope.Inspector(self.product.working(), **self.engine)
        answer = summaries.of_part(self.product, inspector, Path(self.given["file"]))
        return lambda _: answer


def main() -> None:
    give_way(5)  # on top of the console's own
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    number, given = int(sys.argv[1]), json.loads(sys.argv[2])
    database = Database(Path(given["records"]))
    jobs, scratch, told = Jobs(database), database.folder / f"scratch-{number}", [0.0]

    def tell(step: str, done: int, total: int) -> None:
        if done in (0, total) or time.monotonic() > told[0] + 0.5:
            told[0] = time.monotonic()
            database.rows(
                "UPDATE jobs SET step = ?, done = ?, total = ? WHERE id = ?", step, done, total * (done < total), number
            )

    progress.listeners.append(tell)
    for left in database.folder.glob("scratch-*"):  # by jobs that were killed
        shutil.rmtree(left, ignore_errors=True)
    try:
        job = jobs.get(number)
        assert job
        product = Products(database, Path(given["recipes"])).all()[job["product"]]
        work = Work(product, job["who"], job["given"], given["engine"], scratch)
        commit = getattr(work, "try_" if job["kind"] == "try" else job["kind"])()
        with database.changing() as changing:
            if changing.execute(
                "UPDATE jobs SET state = 'done' WHERE id = ? AND state = 'running'", (number,)
            ).rowcount:
                changing.execute("UPDATE jobs SET answer = ? WHERE id = ?", (json.dumps(commit(changing)), number))
    except (FlawscopeError, OSError) as error:
        jobs.fail(number, str(error))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main()
