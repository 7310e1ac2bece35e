"""Bytes to text, and text to numbers, for the formats that are written as lines."""

import charset_normalizer
import numpy as np

from schemas.mesh_checks import BadMesh


def decode(content: bytes) -> str:
    """In whatever encoding it has, with \\n ending every line."""
    text = charset_normalizer.from_bytes(content, preemptive_behaviour=False).best()
    if text is None:
        raise BadMesh("it is not text, which its format should be")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def split_keyword(line: str) -> tuple[str, str]:
    """The first word in lower case, and the rest."""
    words = line.split(None, 1)
    return words[0].lower() if words else "", words[1].rstrip() if len(words) == 2 else ""


def table(lines: list[str], width: int) -> np.ndarray:
    """[N, width] float64: the first numbers of each line."""
    if not lines:
        return np.empty((0, width))
    try:
        rows = np.loadtxt(lines, usecols=range(width), ndmin=2, comments=None)
    except ValueError as error:
        fault = next((line for line in lines if not _starts_with_numbers(line, width)), "")
        advice = "; decimals must be written with a point" if "," in fault else ""
        raise BadMesh(f"expected {width} numbers, but found {fault.strip()[:60]!r}{advice}") from error
    if len(rows) != len(lines):
        raise BadMesh(f"expected {width} numbers, but found none")
    return rows


def _starts_with_numbers(line: str, count: int) -> bool:
    try:
        return len([float(word) for word in line.split()[:count]]) == count
    except ValueError:
        return False
