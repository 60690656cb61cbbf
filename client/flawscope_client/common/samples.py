"""The types of pixel that are inspected."""


def sample_type(kind: str, size: int) -> str | None:
    """What a NumPy type of that kind and size in bytes is inspected as, if it is.

    No camera gives 64-bit integers. They come from a slip in arithmetic, and would be taken for measurements.
    """
    if kind == "u" and size <= 2:
        return f"uint{8 * size}"
    return "float32" if kind == "f" or (kind in "iu" and size <= 4) else None
