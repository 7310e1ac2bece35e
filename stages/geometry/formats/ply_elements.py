"""PLY's container: a header that declares elements, and their rows as text or binary."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from schemas.mesh_checks import BadMesh, check_face_count
from stages.geometry.formats.text import decode

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_CUT_SHORT = "it is cut short, or its header does not match its contents"


@dataclass
class Element:
    count: int
    types: dict[str, np.dtype] = field(default_factory=dict)  # of each property, in order
    size_types: dict[str, np.dtype] = field(default_factory=dict)  # of the properties that are lists
    values: dict[str, np.ndarray] = field(default_factory=dict)  # [count], or all the rows' lists end to end
    sizes: dict[str, np.ndarray] = field(default_factory=dict)  # [count] lengths of those lists


def parse_ply(content: bytes) -> tuple[dict[str, Element], list[str]]:
    """The elements by name, and the comments."""
    if b"end_header" not in content:
        content = decode(content).encode()
    # After a header with plain \n endings, a \n or \r is data.
    end = re.search(rb"\r\nend_header[ \t]*\r\n|[\r\n]\s*end_header[ \t]*(?:\r?\n|\r|\Z)", content)
    lines = decode(content[: end.start()]).strip().split("\n") if end else []
    if end is None or lines[0].strip().lower() != "ply":
        raise BadMesh("it does not have a whole PLY header")
    elements, encoding = _declarations(lines)
    check_face_count(elements["face"].count if "face" in elements else 0)
    body = memoryview(content)[end.end() :]
    if encoding == "ascii":  # read as if it were binary with every value a double
        try:
            body = np.fromstring(bytes(body).rstrip(b"\0\x1a \t\r\n"), sep=" ").data.cast("B")
        except (ValueError, TypeError) as error:
            raise BadMesh("its data are missing, or hold something other than numbers with decimal points") from error
    offset = 0
    for element in elements.values():
        offset = _read_rows(element, body, offset, lambda dtype: np.dtype("f8") if encoding == "ascii" else dtype)
    if bytes(body[offset:]).strip(b"" if encoding == "ascii" else b"\0\r\n "):
        raise BadMesh("it holds more data than its header declares")
    return elements, [line.strip()[8:].strip() for line in lines if line.strip().startswith("comment")]


def _declarations(lines: list[str]) -> tuple[dict[str, Element], str]:
    elements, encoding, element = {}, "", Element(0)

    def dtype(name: str) -> np.dtype:
        return np.dtype(_BYTE_ORDERS[encoding] + np.dtype(_TYPES.get(name, name)).str[1:])

    for line in lines:
        match line.split():
            case ["format", name, *_]:
                encoding = name
            case ["element", name, count]:
                element = elements[name] = Element(int(count))
            case ["property", "list", size_type, value_type, name]:
                element.size_types[name], element.types[name] = dtype(size_type), dtype(value_type)
            case ["property", value_type, name]:
                element.types[name] = dtype(value_type)
    return elements, encoding


def _read_rows(element: Element, body: memoryview, offset: int, stored: Callable[[np.dtype], np.dtype]) -> int:
    """Fills the element's values and sizes, and returns the offset after it."""
    if element.count <= 0 or not element.types:
        return offset
    types = {name: stored(dtype) for name, dtype in element.types.items()}
    size_types = {name: stored(dtype) for name, dtype in element.size_types.items()}
    starts, sizes, end = _locate(types, size_types, body, offset, element.count)
    for name, dtype in types.items():
        firsts = np.cumsum(sizes[name]) - sizes[name]
        places = np.repeat(starts[name] - firsts * dtype.itemsize, sizes[name])
        places += np.arange(len(places)) * dtype.itemsize
        element.values[name] = _at_every_byte(body, dtype)[places]
    element.sizes = {name: sizes[name] for name in size_types}
    return end


def _locate(
    types: dict[str, np.dtype], size_types: dict[str, np.dtype], body: memoryview, offset: int, count: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], int]:
    """For each property, [count] offsets of its values and how many they are; and the offset after the last row."""
    size_at = {name: _at_every_byte(body, dtype) for name, dtype in size_types.items()}

    def walk(rows: int) -> tuple[np.ndarray, np.ndarray, int]:
        position, starts, sizes = offset, [], []
        for _ in range(rows):
            for name, dtype in types.items():
                size = 1
                if name in size_at:
                    size = int(size_at[name][position]) if position < len(size_at[name]) else -1
                    position += size_types[name].itemsize
                starts.append(position)
                sizes.append(size)
                position += size * dtype.itemsize
                if size < 0 or position > len(body):
                    raise BadMesh(_CUT_SHORT)
        return np.reshape(starts, (rows, -1)).T, np.reshape(sizes, (rows, -1)).T, position

    # Most files have rows that are all like the first, and need no walk.
    first_starts, first_sizes, end = walk(1)
    stride = end - offset
    if offset + stride * count <= len(body):
        starts = dict(zip(types, first_starts + stride * np.arange(count), strict=True))
        sizes = dict(zip(types, np.broadcast_to(first_sizes, (len(types), count)), strict=True))
        if all((size_at[name][starts[name] - size_types[name].itemsize] == sizes[name]).all() for name in size_at):
            return starts, sizes, offset + stride * count
    elif not size_at:
        raise BadMesh(_CUT_SHORT)
    all_starts, all_sizes, end = walk(count)
    return dict(zip(types, all_starts, strict=True)), dict(zip(types, all_sizes, strict=True)), end


def _at_every_byte(body: memoryview, dtype: np.dtype) -> np.ndarray:
    """A view whose item i is the value that starts at byte i."""
    return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=(1,))
