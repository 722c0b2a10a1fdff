"""Where `score` puts its rows, and in what shape."""
