"""glTF materials as `Material`s, whose maps all share one set of UVs."""

from dataclasses import dataclass

import numpy as np

from schemas.gltf_file import GltfFile, Json
from schemas.maps import decode_map
from schemas.mesh import Material, Wrap
from schemas.mesh_checks import BadMesh


@dataclass(frozen=True)
class Mapping:
    """Which UVs a map uses, and their KHR_texture_transform."""

    uv_set: int = 0
    offset: tuple[float, ...] = (0, 0)
    rotation: float = 0
    scale: tuple[float, ...] = (1, 1)

    def apply(self, uv: np.ndarray) -> np.ndarray:
        if self == Mapping(self.uv_set):
            return uv
        cos, sin = np.cos(self.rotation), np.sin(self.rotation)
        return ((uv * self.scale) @ np.array([[cos, -sin], [sin, cos]]) + self.offset).astype(np.float32)


class GltfMaterials:
    """Decodes each material and each image once."""

    def __init__(self, file: GltfFile) -> None:
        self._file = file
        self._materials: dict[int, Material] = {}
        self._images: dict[int, np.ndarray] = {}

    def mapping(self, index: int) -> Mapping:
        """That of the material's first map. A map with another mapping is left out."""
        return _mapping(next(iter(_maps(self._file.item("materials", index)).values()), {}))

    def material(self, index: int) -> Material:
        if index not in self._materials:
            self._materials[index] = self._decode(index)
        return self._materials[index]

    def _decode(self, index: int) -> Material:
        item = self._file.item("materials", index)
        pbr = _metallic_roughness(item)
        maps = {slot: info for slot, info in _maps(item).items() if _mapping(info) == self.mapping(index)}
        textures = {slot: self._file.item("textures", info["index"]) for slot, info in maps.items()}
        first = next(iter(textures.values()), {})
        sampler = self._file.item("samplers", first["sampler"]) if "sampler" in first else {}

        def pixels(slot: str, channels: int = 3) -> np.ndarray | None:
            image = self._image(textures[slot]) if slot in textures else None
            return image if image is None or image.shape[2] <= channels else image[..., :channels].copy()

        red, green, blue, alpha = map(float, pbr.get("baseColorFactor", (1, 1, 1, 1)))
        glow = item.get("emissiveFactor", (0, 0, 0))
        if "emissiveTexture" in item and "emissive" not in maps:  # or the whole surface would glow
            glow = (0, 0, 0)
        if item.get("alphaMode", "OPAQUE") not in ("OPAQUE", "MASK", "BLEND"):
            raise BadMesh(f"material {index} has the unknown alphaMode {item['alphaMode']}")
        return Material(
            base_color=pixels("base_color", 4),
            metallic_roughness=pixels("metallic_roughness"),
            base_color_factor=(red, green, blue, alpha),
            metallic_factor=float(pbr.get("metallicFactor", 1)),
            roughness_factor=float(pbr.get("roughnessFactor", 1)),
            double_sided=bool(item.get("doubleSided")),
            normal=pixels("normal"),
            normal_scale=float(maps.get("normal", {}).get("scale", 1)),
            occlusion=pixels("occlusion"),
            occlusion_strength=float(maps.get("occlusion", {}).get("strength", 1)),
            emissive=pixels("emissive"),
            emissive_factor=(float(glow[0]), float(glow[1]), float(glow[2])),
            alpha_mode=item.get("alphaMode", "OPAQUE"),
            alpha_cutoff=float(item.get("alphaCutoff", 0.5)),
            wrap=(Wrap(sampler.get("wrapS", Wrap.REPEAT)), Wrap(sampler.get("wrapT", Wrap.REPEAT))),
        )

    def _image(self, texture: Json) -> np.ndarray | None:
        choices = [texture, *texture.get("extensions", {}).values()]  # WebP, AVIF and KTX2 are in extensions
        index = next((choice["source"] for choice in choices if "source" in choice), None)
        if index is None:
            return None
        if index not in self._images:
            image = self._file.item("images", index)
            content = self._file.resource(image["uri"]) if "uri" in image else self._file.view(image["bufferView"])
            self._images[index] = decode_map(bytes(content), image.get("name") or f"number {index}")
        return self._images[index]


def _metallic_roughness(material: Json) -> Json:
    """The older specular-glossiness model is taken as a non-metal of its diffuse colour."""
    older = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness")
    if older is None:
        return material.get("pbrMetallicRoughness", {})
    gloss = 0.3 if "specularGlossinessTexture" in older else older.get("glossinessFactor", 1)
    return {
        "baseColorFactor": older.get("diffuseFactor", (1, 1, 1, 1)),
        "baseColorTexture": older.get("diffuseTexture"),
        "metallicFactor": 0,
        "roughnessFactor": 1 - gloss,
    }


def _maps(material: Json) -> dict[str, Json]:
    pbr = _metallic_roughness(material)
    maps = {"base_color": pbr.get("baseColorTexture"), "metallic_roughness": pbr.get("metallicRoughnessTexture")}
    maps |= {slot: material.get(f"{slot}Texture") for slot in ("normal", "emissive", "occlusion")}
    return {slot: info for slot, info in maps.items() if info}


def _mapping(info: Json) -> Mapping:
    transform = info.get("extensions", {}).get("KHR_texture_transform", {})
    return Mapping(
        transform.get("texCoord", info.get("texCoord", 0)),
        tuple(transform.get("offset", (0, 0))),
        transform.get("rotation", 0),
        tuple(transform.get("scale", (1, 1))),
    )
