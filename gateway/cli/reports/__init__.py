"""`status`, `usage`, `audit` and `backup`, which read the database even while a daemon runs."""
