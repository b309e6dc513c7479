"""What goes to chat."""
