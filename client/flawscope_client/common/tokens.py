"""The file that holds a server's token."""

from pathlib import Path


def read_token(path: Path) -> str:
    """Raises ValueError unless it can go into a header."""
    token = path.read_text("utf-8-sig", "replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError(
            f"{path} must hold one line of ASCII characters. "
            "Save the token alone, as ASCII or UTF-8: Windows PowerShell's > writes UTF-16."
        )
    return token
