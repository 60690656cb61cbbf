import time
from typing import Any

from flawscope.errors import ImageError, RecipeError, UnavailableError
from flawscope.serving.backends import ServingBackend, Tensors, strings
from flawscope.serving.context import RequestContext
from flawscope.serving.contract import MAX_PART_ID


class TritonPythonModel(ServingBackend):
    """It never sees the image and never waits, so a request's time in every queue counts towards its deadline."""

    def answer(self, inputs: Tensors, request: Any) -> Tensors:
        if self.home.closing.exists():
            raise UnavailableError("The server is stopping.")
        name, current = inputs["RECIPE"].item().decode(errors="replace"), self.home.current()
        manifest = self.manifest(current)
        if name not in manifest.calibrations:
            if name in manifest.broken:
                raise RecipeError(f'Recipe "{name}" is not served: {manifest.broken[name]}')
            raise RecipeError(
                f"There is no recipe {name[:200]!r}. This server has: {', '.join(manifest.calibrations)}."
            )
        part_id = inputs["PART_ID"].item() if "PART_ID" in inputs else b""
        if len(part_id) > MAX_PART_ID:
            raise ImageError(f"The part id has {len(part_id):,} bytes. Give at most {MAX_PART_ID}.")
        master = inputs["MASTER"].item().decode(errors="replace") if "MASTER" in inputs else None
        if master not in (None, "good", "bad"):
            raise ImageError(f"The master is {master!r:.60}. Give 'good' or 'bad'.")
        context = RequestContext(
            recipe=name,
            manifest=current,
            part_id=part_id.decode(errors="backslashreplace") or None,
            master=master,
            deadline=time.monotonic() + request.timeout() / 1e6 if request.timeout() else None,
        )
        return {"CONTEXT": strings(context.model_dump_json().encode())}
