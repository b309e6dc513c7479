"""All SQL. `Database.read` or `write` runs these functions, alone or several in a transaction."""
