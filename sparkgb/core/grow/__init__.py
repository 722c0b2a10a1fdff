"""Gradients as integers, their histograms, and the trees that are grown from those."""
