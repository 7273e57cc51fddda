"""What runs where, decided by a pure function and kept in a journal."""
