"""A folder that a camera writes into: one result for each file, in their order."""

import itertools
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from flawscope_client import errors, wire
from flawscope_client.arrivals import Arrival, Arrivals, stamp_of
from flawscope_client.client import Client
from flawscope_client.common.wording import EMPTY, TRUNCATED
from flawscope_client.journal import Done, Journal, usual_file
from flawscope_client.result import Result
from flawscope_client.writers import has_writer

Outcome = Result | errors.ClientError

_log = logging.getLogger(__name__)
_POLL_SECONDS, _RETRY_SECONDS = 0.2, 1
_TRIES = 2  # for a file that times out or fails on a server that is up
_OUTAGES = 3  # that may begin with one file, before it is taken for their cause
_LONGEST_WRITING = 6  # times the patience


def watch(
    client: Client,
    folder: str | os.PathLike[str],
    recipe: str,
    *,
    settle: float = 0.5,
    patience: float = 10,
    resume: bool = True,
    move_to: str | os.PathLike[str] | None = None,
    journal: str | os.PathLike[str] | None = None,
) -> Iterator[tuple[Path, Outcome]]:
    """Inspect each file that is or comes under `folder`, for ever. Each gets one result or one error, in their order.

    A file is sent once nothing here has it open for writing, and it has not changed for `settle` seconds. A writer on
    another machine may stall for longer, so a file that seems cut short is an error only after `patience` seconds.
    While no server answers, that is logged and the files wait. A rewritten file counts anew.

    Files that are done are noted in the file `journal`, and with `resume` a later call passes them over. With `move_to`
    they go to a subfolder of that for their verdict, and the path given is the new one.
    """
    folder, moved = Path(folder), Path(move_to) if move_to else None
    if moved:
        _require_destination(moved, folder)
    with closing(Journal(Path(journal or usual_file(folder, recipe)), folder, resume=resume)) as noted:
        arrivals = Arrivals(folder, noted, moved)
        arrivals.look()
        if noted.done:
            _log.warning(f"Files that an earlier run has inspected, and that are passed over: {len(noted.done)}.")
        for path, done in list(noted.done.items()) if moved else ():
            if _move(path, done, folder, moved) != path:
                noted.forget([path])
        while True:
            for each, outcome in _finished(arrivals.queue, client, recipe, settle, patience):
                verdict = outcome.verdict if isinstance(outcome, Result) else "error"
                with noted.handing_over(each.path, each.stamp, verdict):
                    yield (path := _move(each.path, noted.done[each.path], folder, moved)), outcome
                if path != each.path:  # If it is put back, it is to be inspected again.
                    noted.forget([each.path])
            time.sleep(_POLL_SECONDS)
            arrivals.look()


def _finished(
    queue: list[Arrival], client: Client, recipe: str, settle: float, patience: float
) -> Iterator[tuple[Arrival, Outcome]]:
    """Takes files off the queue, up to the first that must wait."""
    for each in list(queue):
        quiet = each.seen - each.changed
        if each.gone and quiet < settle:  # Its writer's scratch file, for all that is known.
            _log.warning(f"{str(each.path)!r} was removed while it was being written, and is not inspected.")
            queue.remove(each)
            continue
        outcome = _outcome(each, client, recipe, patience) if quiet >= settle else None
        if outcome is not None:
            queue.remove(each)
            yield each, outcome
        elif not each.overdue:
            if each.changed - each.came < _LONGEST_WRITING * patience:
                return
            each.overdue = True
            yield each, errors.ImageError(f"{each.path} never stops changing. Keep such files out of this folder.")


def _outcome(each: Arrival, client: Client, recipe: str, patience: float) -> Outcome | None:
    """None while its writer may still be at work."""
    if each.gone:
        return errors.ImageError(f"{each.path} was removed before its turn. Keep files there for longer.")
    has_time = each.seen - each.changed < patience
    if each.unreadable and has_time:
        return None
    try:
        with each.path.open("rb") as file:
            if has_writer(file.fileno()):
                stalled = errors.ImageError(f"{each.path} is still open for writing. Check the program that saves it.")
                return None if has_time else stalled
            wire.require_size(each.stamp.size)
            data = file.read()
        if stamp_of(each.path) != each.stamp:
            return None
    except errors.ImageError as error:
        return error
    except OSError as error:  # which is also how Windows says that a writer holds it
        unread = errors.ImageError(f"{each.path} cannot be read: {error.strerror}. Check it and its permissions.")
        return None if has_time else unread
    outcome = each.unreadable or _sent(client, data, recipe, each.path)
    if has_time and isinstance(outcome, errors.ImageError) and (EMPTY in str(outcome) or TRUNCATED in str(outcome)):
        each.unreadable = outcome
        return None
    return outcome


def _sent(client: Client, data: bytes, recipe: str, path: Path) -> Outcome:
    """It waits out what would befall any file, and gives up on what befalls this one."""
    failures, outages, told = 0, 0, set()
    while True:
        try:
            return client.inspect(data, recipe, part_id=path.stem)
        except errors.ImageError as error:
            return error
        except errors.ClientError as error:
            time.sleep(_RETRY_SECONDS)  # A server that has lost a backend says that it is ready for a moment longer.
            down = isinstance(error, errors.SERVERS_FAULT) and not client.is_ready()
            outages += down
            failures += not down and isinstance(error, errors.TimedOutError | errors.ServerError)
            if failures == _TRIES or outages == _OUTAGES:
                return error
            if type(error) not in told:
                told.add(type(error))
                _log.warning(f"{str(path)!r} and the files after it wait: {error}")
        while down and not client.is_ready():
            time.sleep(_RETRY_SECONDS)


def _require_destination(destination: Path, folder: Path) -> None:
    if folder.resolve().is_relative_to(destination.resolve()):
        raise errors.SourceError(f"{destination} holds the watched folder. Move the files to another.")
    try:
        destination.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise errors.SourceError(f"{destination} cannot be made: {error.strerror}. Name another folder.") from None


def _move(path: Path, done: Done, folder: Path, destination: Path | None) -> Path:
    """Where the file then is. None is overwritten, and one that has been written again stays to be inspected."""
    try:
        if destination is None or not path.is_file() or not done.stamp.matches(stamp_of(path)):
            return path
        wanted = destination / done.verdict / path.relative_to(folder)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        stamped = f"{wanted.stem}-{done.stamp.changed_ns // 10**6}"  # A camera may use one name for every frame.
        others = (wanted.with_stem(f"{stamped}-{number}") for number in itertools.count(1))
        return Path(shutil.move(path, next(x for x in itertools.chain([wanted], others) if not os.path.lexists(x))))
    except OSError as error:
        _log.warning(f"{str(path)!r} is done, but could not be moved: {error.strerror}. Check the permissions.")
        return path
