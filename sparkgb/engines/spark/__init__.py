"""Jobs, storage, files, and what a session can do."""
