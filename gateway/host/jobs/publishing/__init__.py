"""`!pr`, and the fixes for a pull request: from a checkout's work to a branch on the forge."""
