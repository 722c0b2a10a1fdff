"""Why a model predicts what it does: for each row, and over a DataFrame."""
