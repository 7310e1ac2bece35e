"""The pinhole camera that artifacts store. Its arithmetic is in `stages.geometry.cameras`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Camera:
    """Orbits `target`. With all angles at 0 it stands towards +Z, with +Y up. Angles are in degrees."""

    azimuth: float  # towards +X
    elevation: float  # towards +Y
    distance: float  # from the target, in the mesh's units
    fov: float  # across the picture's height
    target: tuple[float, float, float] = (0.0, 0.0, 0.0)
    roll: float = 0.0  # turns the subject clockwise in the picture
    aspect: float = 1.0  # width / height
    shift: tuple[float, float] = (0.0, 0.0)  # where the target appears: x right, y up, the frame's edges at -1 and 1
