"""Does runs on other machines, through Temporal. See docs/scale-out.md.

`hub/` places runs on workers and follows them, and `worker/` does them. Both reach Temporal
through `client`, and `wire` defines what they say to each other.
"""
