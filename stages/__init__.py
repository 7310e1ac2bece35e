"""The pipeline, as typed functions over the records in `schemas`."""
