"""Reading OFF: positions and polygons, without colours."""

import re
from pathlib import Path

import numpy as np

from schemas.mesh import Mesh, Part
from schemas.mesh_checks import BadMesh, check_face_count, check_precision
from stages.geometry.formats.polygons import triangulate
from stages.geometry.formats.text import decode, table


def read_off(path: Path, materials: bool) -> list[Part]:
    text = re.sub("#.*", "", decode(path.read_bytes()))
    header = re.match(r"\s*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text)  # ModelNet has no space after OFF
    if header is None:
        raise BadMesh("it does not begin with OFF and its counts of vertices and faces")
    vertex_count, face_count = int(header[1]), int(header[2])
    check_face_count(face_count)
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    faces = [line.split() for line in lines[vertex_count : vertex_count + face_count]]
    if len(lines) < vertex_count + face_count or any(len(words) <= int(words[0]) for words in faces):
        raise BadMesh(f"it is cut short: it should have {vertex_count:,} vertices and {face_count:,} faces")
    vertices = table(lines[:vertex_count], 3)
    check_precision(vertices)
    sizes = np.array([words[0] for words in faces], np.int64)
    corners = np.array([word for words in faces for word in words[1 : 1 + int(words[0])]], np.int64)
    return [Part(Mesh(vertices.astype(np.float32), corners[triangulate(vertices, corners, sizes)].astype(np.int32)))]
