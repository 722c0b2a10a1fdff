"""The Booster: its trees, prediction, SHAP and its file formats. It needs no training code."""
