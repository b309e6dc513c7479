"""Takes waiting turns from the database, in order, and sets them going."""
