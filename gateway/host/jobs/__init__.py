"""What a run can do: one file for each `Job`. `table.py` lists them."""
