"""The worker's side: doing the runs that hubs send."""
