"""Everything that yields sample blocks."""
