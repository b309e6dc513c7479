"""What waits on whom: `!status all`, and the same for a page that only one person sees."""
