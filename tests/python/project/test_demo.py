import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[3] / "examples" / "words.py"


def demo(path):
    return subprocess.run([sys.executable, DEMO, path], capture_output=True, text=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_words_are_counted(tmp_path, encoding):
    path = tmp_path / "text"
    path.write_bytes(("Der Bär, der BA\u0308R;\r\nder 3 Wölfe. " * 300).encode(encoding))
    done = demo(path)
    assert done.stdout.startswith("1,800 words, 3 distinct; the most common: der 900, bär 600")
    assert (done.returncode, done.stdout.count("same bits")) == (0, 3)


def test_one_very_common_word_is_summed_right(tmp_path):
    (tmp_path / "text").write_text("a " * 1200000)
    done = demo(tmp_path / "text")
    assert (done.returncode, done.stdout.count("same bits")) == (0, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"12 34", "no words"), ("Bär".encode("cp1252"), "not UTF-8"), (b"a\0b\0", "NUL bytes")],
)
def test_unusable_text_gets_one_line(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    done = demo(tmp_path / "text")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert message in done.stderr
