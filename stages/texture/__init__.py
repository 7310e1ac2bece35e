"""Mesh and picture to PBR maps (paper, section 3.3)."""
