"""Fits the cost model's constants to a device's times, and keeps them in a profile."""
