"""The hub's side: placing runs on workers, and following them."""
