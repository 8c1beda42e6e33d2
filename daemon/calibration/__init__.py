"""Guided taps: where to tap, which taps to keep, and the dialogue in the terminal."""
