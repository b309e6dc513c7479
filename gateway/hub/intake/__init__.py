"""Where messages and button presses enter the hub, live or by catching up."""
