"""`threadhand init`: asks a few questions, and writes the env file."""
