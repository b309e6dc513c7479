"""`threadhand chat` and `threadhand ask`: talking to an agent in this terminal."""
