"""Losses, steps, metrics, defaults and the boosting loop."""
