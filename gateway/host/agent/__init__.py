"""Getting an answer from a backend."""
