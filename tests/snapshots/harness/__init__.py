"""Plays a scene on the real hub and host, and writes down what people get."""
