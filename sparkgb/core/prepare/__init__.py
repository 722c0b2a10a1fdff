"""Counting the rows, and finding their bins and categories."""
