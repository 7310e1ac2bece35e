"""The artifact formats: JSON Schemas, typed records, reading and writing."""
