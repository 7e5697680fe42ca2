"""Reads and writes files with pyarrow, DuckDB and fastavro. Rows are printed as one JSON array."""

import datetime
import decimal
import json
import pathlib
import sys

import duckdb
import fastavro
import pyarrow
import pyarrow.dataset
import pyarrow.parquet


def plain(value):
    """Spells a value as chainring does for a `serde_json::Value`."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return list(value)
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime):
        zone = "Z" if value.tzinfo else ""
        return plain(value.date()) + "T" + plain(value.time()) + zone
    if isinstance(value, datetime.time):
        return value.isoformat("microseconds").rstrip("0").rstrip(".")
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value


def rows_of(table):
    return table.to_pylist(maps_as_pydicts="strict")


def read_pyarrow(path):
    return rows_of(pyarrow.parquet.read_table(path))


def read_duckdb(path):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    query = "SELECT * FROM read_parquet(?, hive_partitioning = true)"
    return rows_of(connection.execute(query, [f"{path}/**/*.parquet"]).to_arrow_table())


def read_fastavro(path):
    files = sorted(pathlib.Path(path).rglob("*.avro"))
    return [row for file in files for row in fastavro.reader(file.open("rb"))]


def types_pyarrow(path):
    return {field.name: str(field.type) for field in pyarrow.parquet.read_table(path).schema}


def write_foreign(path):
    """The same rows as several writers store them, each in a folder of its own."""
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1969, 12, 31, 23, 59, 59, 999999)]
    table = pyarrow.table(
        {
            "id": range(3000),
            "at": pyarrow.array(times * 1500, pyarrow.timestamp("us")),
            "price": [decimal.Decimal("-12.30"), None] * 1500,
            "name": pyarrow.array(["a", "é" * 20000, None] * 1000).dictionary_encode(),
            "tags": [[], ["x", None], None] * 1000,
            "clock": [datetime.time(4, 5, 6, 7000)] * 3000,
        }
    )
    ways = {
        "int96": {"use_deprecated_int96_timestamps": True},
        "pages": {"data_page_version": "2.0", "data_page_size": 100, "write_page_checksum": True},
        "plain": {"use_dictionary": False, "compression": "brotli", "row_group_size": 700},
    }
    for name in [*ways, "duckdb"]:
        pathlib.Path(path, name).mkdir()
    for name, options in ways.items():
        pyarrow.parquet.write_table(table, f"{path}/{name}/a.parquet", **options)
    duckdb.from_arrow(table).write_parquet(f"{path}/duckdb/a.parquet")
    return rows_of(table)


json.dump(plain(globals()[sys.argv[1]](sys.argv[2])), sys.stdout)
