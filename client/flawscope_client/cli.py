"""The `flawscope-client` command."""

import argparse
import json
import math
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flawscope_client import folders, streams
from flawscope_client.client import TIMEOUT, Client
from flawscope_client.common.listing import list_given
from flawscope_client.common.tokens import read_token
from flawscope_client.common.wording import failed_zones, shown_score
from flawscope_client.errors import ClientError
from flawscope_client.result import Result, failure

_STATUS = {"pass": 0, "review": 1, "reject": 1, "error": 2}


def _parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Inspect images on a Flawscope server.",
        epilog="Exit status: 0 all passed, 1 some did not, 2 an error.",
    )
    parser.add_argument("address", help="the server's gRPC address, as host:port; or several, with commas")
    parser.add_argument("recipe", help='"bottle" for the server\'s bottle.recipe')
    parser.add_argument("images", nargs="*", help="image files, or folders of them")
    parser.add_argument("--watch", metavar="FOLDER", help="inspect every file that is or comes there, until Ctrl-C")
    parser.add_argument("--move-to", metavar="FOLDER", help="move watched files that are done to FOLDER/VERDICT/")
    parser.add_argument("--from-start", action="store_true", help="watch as if no earlier run had inspected any file")
    parser.add_argument("--journal", metavar="FILE", help="where to note the watched files that are done")
    parser.add_argument("--stream", metavar="SOURCE", help="a video file, a camera's number or a URL")
    parser.add_argument("--part-id", help="for the server's records (default: the file's stem, or the frame's number)")
    parser.add_argument("--json", action="store_true", help="print JSON lines")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, help="seconds for each image (default: %(default)s)")
    parser.add_argument("--token-file", type=Path, help="holds the server's token; it is sent over TLS")
    parser.add_argument("--ca-file", help="the certificate to trust (default: the public authorities)")
    args = parser.parse_intermixed_args()
    if not 0 < args.timeout < math.inf:
        parser.error("--timeout must be a positive number of seconds")
    if sum(map(bool, (args.images, args.watch, args.stream))) != 1:
        parser.error("give image files, or --watch, or --stream")
    if args.part_id and not args.images:
        parser.error("--part-id goes with image files")
    if (args.move_to or args.from_start or args.journal) and not args.watch:
        parser.error("--move-to, --from-start and --journal go with --watch")
    return args


def _outcomes(client: Client, args: argparse.Namespace) -> Iterator[tuple[str, Result | ClientError]]:
    if args.watch:
        options = {"resume": not args.from_start, "move_to": args.move_to, "journal": args.journal}
        yield from ((str(path), outcome) for path, outcome in folders.watch(client, args.watch, args.recipe, **options))
        return
    found, as_typed = list_given(map(Path, args.images)), {Path(name): name for name in args.images}
    if found.skipped:
        print(found.note(), file=sys.stderr)
    parts: Iterator[tuple[str, Any, str]] = (
        (as_typed.get(path, str(path)), path, args.part_id or path.stem) for path in found.images
    )
    if args.stream:
        parts = (
            (f"{streams.name_of(args.stream)}#{n}", frame, f"frame {n}") for n, frame in streams.frames(args.stream)
        )
    for name, image, part_id in parts:
        try:
            yield name, client.inspect(image, args.recipe, part_id=part_id)
        except ClientError as error:
            yield name, error


def for_people(line: dict[str, Any], name: str) -> str:
    details = line.get("error") or (
        f"score {shown_score(line['score'], line['review_threshold'])}, defects: {len(line['defects'])}"
    )
    details += f", failed: {', '.join(line['reasons'])}" if line.get("reasons") else ""
    details += failed_zones(line)
    text = f"{line['verdict']:<7} {name}  {details}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def main() -> None:
    args, status = _parsed(), 0
    try:
        token = args.token_file and read_token(args.token_file)
        with Client(args.address, args.timeout, token=token, ca_file=args.ca_file) as client:
            for name, outcome in _outcomes(client, args):
                told = outcome.summary() if isinstance(outcome, Result) else failure(outcome, args.recipe)
                line = {"image": name, **told}
                status = max(status, _STATUS[line["verdict"]])
                print(json.dumps(line) if args.json else for_people(line, name), flush=True)
    except KeyboardInterrupt:
        status = 2 if args.images else status  # Files were left, and must not look as if they had passed.
    except (ClientError, OSError, ValueError) as error:
        print(f"Error: {error}", file=sys.stderr)
        status = 2
    except Exception:  # Python's own status would be 1, which means that a part did not pass.
        traceback.print_exc()
        status = 2
    sys.exit(status)
