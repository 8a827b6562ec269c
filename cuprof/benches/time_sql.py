"""Runs one SQL statement in DuckDB, and prints the seconds that it took, without the import."""

import sys
import time

import duckdb

connection = duckdb.connect()
start = time.perf_counter()
connection.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - start)
