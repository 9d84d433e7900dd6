"""Ascend chips and what work costs on them. Nothing here knows a kernel."""
