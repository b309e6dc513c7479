"""`threadhand doctor`: checks the set-up, without disturbing a running daemon."""
