"""Which files a turn may change, and holding it to that."""
