"""The `flawscope-client` command."""

import argparse
import json
import sys
import traceback
from typing import Any

from flawscope_client.client import TIMEOUT, Client
from flawscope_client.errors import ClientError

_STATUS = {"pass": 0, "review": 1, "reject": 1, "error": 2}


def _inspect(client: Client, image: str, recipe: str) -> dict[str, Any]:
    try:
        return {"image": image, **client.inspect(image, recipe).summary()}
    except ClientError as error:
        return {"image": image, "verdict": "error", "score": None, "defects": [], "error": str(error), "recipe": recipe}


def _for_people(line: dict[str, Any]) -> str:
    details = line.get("error") or f"score {line['score']:.2f}, defects: {len(line['defects'])}"
    text = f"{line['verdict']:<7} {line['image']}  {details}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Inspect images on a Flawscope server.",
        epilog="Exit status: 0 all passed, 1 some did not, 2 an error.",
    )
    parser.add_argument("address", help="the server's gRPC address, as host:port")
    parser.add_argument("recipe", help='"bottle" for the server\'s bottle.recipe')
    parser.add_argument("images", nargs="+", help="image files")
    parser.add_argument("--json", action="store_true", help="print JSON lines")
    parser.add_argument("--timeout", type=float, default=TIMEOUT, help="seconds for each image (default: %(default)s)")
    args = parser.parse_args()
    if not 0 < args.timeout < float("inf"):
        parser.error("--timeout must be a positive number of seconds")
    status = 0
    try:
        with Client(args.address, args.timeout) as client:
            for image in args.images:
                line = _inspect(client, image, args.recipe)
                print(json.dumps(line) if args.json else _for_people(line), flush=True)
                status = max(status, _STATUS[line["verdict"]])
    except Exception:  # Python's own status would be 1, which means that a part did not pass.
        traceback.print_exc()
        status = 2
    sys.exit(status)
