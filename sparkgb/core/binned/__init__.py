"""Bins, blocks of binned rows, and `reduce`, the one way to ask about them."""
