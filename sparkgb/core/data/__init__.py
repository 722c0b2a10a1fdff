"""Schemas, raw features and classes."""
