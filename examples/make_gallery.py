"""Draws docs/gallery.jpg: each example picture, then its result under default options from four sides."""

from pathlib import Path

import torch
from PIL import Image

from schemas.options import Run, ShapeOptions, TextureOptions
from stages.evaluate.preview import BACKDROP, draw_sides
from stages.generate import generate
from stages.geometry.parts import as_part

TILE, SIDES = 200, [(0, 15), (70, 15), (180, 15), (270, 15)]
EXAMPLES = Path(__file__).parent

if __name__ == "__main__":
    pictures = sorted(EXAMPLES.glob("*.png"))
    width = (1 + len(SIDES)) * TILE
    sheet = Image.new("RGB", (2 * width, (len(pictures) + 1) // 2 * TILE), BACKDROP)
    for index, picture in enumerate(pictures):
        left, top = index % 2 * width, index // 2 * TILE
        asset = as_part(generate(picture, None, ShapeOptions(), TextureOptions(), Run()))
        sheet.paste("white", (left, top, left + TILE, top + TILE))
        tiles = [Image.open(picture).resize((TILE, TILE)), *draw_sides([asset], SIDES, TILE, torch.device("cpu"))]
        for column, tile in enumerate(tiles):
            sheet.paste(tile, (left + column * TILE, top), tile)
    sheet.save(EXAMPLES.parent / "docs" / "gallery.jpg", quality=90, subsampling=0)
