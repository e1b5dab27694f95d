"""A spec and its rows in, a record out: selection, the robust loop, inference and checks."""
