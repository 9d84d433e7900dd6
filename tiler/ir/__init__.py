"""Expressions over integers, and a model traced into them."""
