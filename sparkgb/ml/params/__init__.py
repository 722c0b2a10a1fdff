"""The Params: their declarations, checks, keywords, getters and setters."""
