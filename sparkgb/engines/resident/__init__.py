"""The `resident` engine: workers that keep their rows and talk to each other."""
