"""Mesh and picture files, cameras, rasteriser, shading, isosurface and unwrapping."""
