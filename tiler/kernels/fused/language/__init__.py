"""The formula: its text, its typed terms, and what it means in NumPy."""
