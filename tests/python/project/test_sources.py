"""Rules for the C++ sources that no compiler checks."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[3]
DECLARATION = re.compile(
    r"^namespace ([\w:]+) \{|^(?:struct|class) (?:alignas\(\w+\) |KEYFOLD_API )?([\w:]+)[^;<]*?\{",
    re.MULTILINE,
)


def test_no_two_headers_define_the_same_type():
    """The linker would merge their inline members in silence."""
    types = Counter()
    for header in [*(ROOT / "include").rglob("*.h"), *(ROOT / "src").rglob("*.h")]:
        namespace = ""
        for opened, name in DECLARATION.findall(header.read_text()):
            namespace = opened or namespace
            types[namespace, name] += bool(name)
    assert types["keyfold::cpu", "Rows"] == 1
    assert [each for each, count in types.items() if count > 1] == []
