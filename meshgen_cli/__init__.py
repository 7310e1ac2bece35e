"""The `meshgen` command: parse, call a stage, report."""
