"""Configuration, pipeline, messages, store, ZeroMQ, command line and dashboard."""
