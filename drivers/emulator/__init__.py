"""The simulated plate behind real ports."""
