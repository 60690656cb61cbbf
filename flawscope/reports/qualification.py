"""The page on which a recipe is signed off."""

from importlib import metadata
from pathlib import Path

import numpy as np

from flawscope.io.images import read_pages
from flawscope.qualification.detection import CONTRASTS
from flawscope.qualification.study import Qualification
from flawscope.reports import overlay, page, pictures

PAGE = "qualification.html"
_PICTURED = 200


def write_page(study: Qualification, path: Path) -> None:
    examiner, mistakes, drawn = study.examiner, list[dict[str, object]](), []
    calibration = examiner.inspector.calibration
    for sample, judged in study.mistakes:
        picture = None
        if len(mistakes) < _PICTURED and judged.verdict != "error" and (sample.defective or judged.own):
            frame = calibration.metadata.shown(read_pages(sample.image, sample.image.name)[0], sample.image.name)
            picture = pictures.ringed(frame, (), mask=sample.truth(frame.shape[:2]))
        elif len(mistakes) < _PICTURED:
            picture = pictures.outlined(sample.image, examiner)
        name = sample.image.relative_to(study.folder) if study.folder else sample.image
        mistakes.append({"name": name, "defective": sample.defective, "judged": judged, "picture": picture})
    for number, frame in enumerate(study.drawn.parts if study.drawn else ()):
        assert study.drawn
        places = [each for each in study.drawn.places if each.part == number]
        at_xy = [np.divide(each.at_xy, frame.shape[1::-1]).tolist() for each in places]
        drawn.append(
            pictures.ringed(overlay.shrunk(frame, pictures.SIDE), at_xy, [str(x.least[1] or "x") for x in places])
        )
    page.write(
        "qualification.html",
        path,
        examiner.review,
        study=study,
        recipe=examiner.recipe,
        metadata=calibration.metadata,
        version=metadata.version("flawscope"),
        own=sum(judged.own for _, judged in study.parts),
        mistakes=mistakes,
        contrasts=CONTRASTS,
        drawn=drawn,
    )
