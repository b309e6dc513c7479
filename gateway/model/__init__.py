"""Plain types that all parts share, and two of the seams: `platform.py` and `runner.py`."""
