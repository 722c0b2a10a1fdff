"""Errors, compiling, hashing, packing and files."""
