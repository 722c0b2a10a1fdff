"""Times until an event, of which some are censored."""
