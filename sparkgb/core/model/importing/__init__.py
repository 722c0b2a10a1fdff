"""Other libraries' models as Boosters. Nothing here needs those libraries, or Spark."""
