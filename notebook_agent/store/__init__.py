"""The SQLite store and its migrations. It supplies facts and atomicity, and decides nothing."""
