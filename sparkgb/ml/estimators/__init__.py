"""The estimators and their models."""
