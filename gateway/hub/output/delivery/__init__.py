"""Gets stored posts into chat, once and in order, or finds what can go in their place."""
