"""Our schema against LiteRT's, and the manual against the tables of operators."""

import inspect
import re

from support import BUILD, SOURCE, execute
from tflite_support import schema

MARKER = "<!-- The rest is the output of build/bin/tenon-operator-tables tflite. -->\n"


def describe_fields(source):
    """From generated Python: the table, name, encoding, slot and default of each field."""
    pattern = r"def (\w*?)Add(\w+)\(builder, \w+\):\s+"
    pattern += r"(?:return )?builder.Prepend(\w+)Slot\((\d+), .*, (\S+)\)"
    return {
        (table, name.lower(), kind, int(slot), float(default))
        for table, name, kind, slot, default in re.findall(pattern, source)
        if table
    }


def test_schema_has_the_numbers_and_types_of_litert(tmp_path):
    execute("flatc", "--python", "-o", tmp_path, SOURCE / "schemas" / "tflite.fbs")
    sources = {path.stem: path.read_text() for path in tmp_path.rglob("[A-Z]*.py")}
    fields = describe_fields("\n".join(sources.values()))
    assert len(fields) > 150
    assert fields - describe_fields(inspect.getsource(schema)) == set()

    for name, source in sources.items():
        ours = {key: int(value) for key, value in re.findall(r"^    (\w+) = (\d+)$", source, re.M)}
        assert ours == {key: getattr(getattr(schema, name), key) for key in ours}
    assert "CONV_2D = 3" in sources["BuiltinOperator"]


def test_manual_is_current():
    tables = execute(BUILD / "bin" / "tenon-operator-tables", "tflite").stdout
    page = (SOURCE / "docs" / "operators-tflite.md").read_text()
    assert page.partition(MARKER)[2] == tables, f"replace what follows {MARKER}"
    assert "newer than this version" not in tables
