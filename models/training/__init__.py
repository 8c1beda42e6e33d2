"""Makes models. The daemon imports none of this."""
