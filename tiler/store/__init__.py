"""Where tuning results are kept: an SQLite file or a PostgreSQL database."""
