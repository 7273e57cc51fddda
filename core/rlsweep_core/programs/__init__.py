"""Users' own programs as a trainer."""
