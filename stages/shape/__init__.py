"""Picture to mesh."""
