"""All SQL. Each function is one step of a transaction, run by `Database.write` or `read`."""
