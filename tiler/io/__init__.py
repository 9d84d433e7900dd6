"""Files as users have them: tables, JSON Lines and profiles, and how to write one safely."""
