"""Spark models from those of MLlib, XGBoost and LightGBM."""
