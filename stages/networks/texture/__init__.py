"""The paper's three texture networks. `specs` describes and opens them; it and `reference` are cheap to import."""
