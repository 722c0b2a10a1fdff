"""What is measured of a model on labelled rows."""
