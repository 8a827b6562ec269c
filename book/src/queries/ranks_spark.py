from pathlib import Path

from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.read.parquet("ranks").createOrReplaceTempView("events")
result = spark.sql(Path("ranks.sql").read_text())
result.show()
