"""ID columns: their out-of-fold label statistics, and those of pairs."""
