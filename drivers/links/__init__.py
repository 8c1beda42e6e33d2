"""Sensors that each have a link of their own, joined into one stream."""
