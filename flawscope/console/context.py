"""All that a screen can reach."""

from pathlib import Path
from typing import Any

from flawscope.console.database import Database
from flawscope.console.jobs import Jobs
from flawscope.console.labels import Labels
from flawscope.console.line import Line
from flawscope.console.people import People
from flawscope.console.products import Products


class Console:
    def __init__(self, recipes: Path, records: Path, metrics_port: int) -> None:
        self.recipes, self.records, self.database = recipes, records, Database(records)
        self.people, self.labels, self.jobs = People(self.database), Labels(self.database), Jobs(self.database)
        self.products, self.line = Products(self.database, recipes), Line(metrics_port)

    def for_workers(self) -> dict[str, Any]:
        """They calibrate for the server's own engines, so that it can take their recipes up at once."""
        target = self.line.server["target"]
        engine = {name: target[name] for name in ("runtime", "precision")}
        return {"recipes": str(self.recipes), "records": str(self.records), "engine": engine}
