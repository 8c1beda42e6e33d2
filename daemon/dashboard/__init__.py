"""The live view and the report."""
