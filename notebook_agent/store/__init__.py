"""The SQLite store and its migrations. It supplies facts and atomicity, and decides nothing.

All SQL is in this package, and only `database` and `transaction` know the driver.
"""
