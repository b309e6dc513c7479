"""The chat platforms, and the rendering that they share."""
