"""A model in formats that other programs run: see docs/export.md."""
