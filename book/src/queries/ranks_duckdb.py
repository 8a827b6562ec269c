from pathlib import Path

import duckdb

duckdb.read_parquet("ranks/*.parquet").create_view("events")
result = duckdb.sql(Path("ranks.sql").read_text())
result.show()
