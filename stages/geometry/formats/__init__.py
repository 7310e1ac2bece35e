"""Mesh formats other than glTF. Use them through `mesh_reading` and `mesh_writing`."""
