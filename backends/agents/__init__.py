"""One folder for each agent's CLI. Its `spec.py` exports `SPEC`."""
