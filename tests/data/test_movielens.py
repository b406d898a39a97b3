import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from fairrec.base import InputError
from fairrec.reading.movielens import fetch
from fairrec.reading.tables import read_table


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("9::8::3::1000000000", {"user": "9", "item": "8", "rating": "3"}),
        ("9::F::25::12::00000", {"gender": "F", "age_range": "25-34", "occupation": "programmer"}),
        ('9::"A": B, The (1990)::Drama|War', {"title": '"A": B, The (1990)'}),
        ("9|30|M|artist|00000", {"age": "30", "occupation": "artist"}),
        ("9|A (1990)|01-Jan-1990||url|0|1" + "|0" * 16 + "|1", {"genres": "Action|Western"}),
    ],
)
def test_layouts(line, expected):
    assert expected.items() <= read_table(line.encode(), "f").cells.to_pylist()[0].items()


def test_fetch(tmp_path, examples):
    content = (examples / "dataset.zip").read_bytes()
    (tmp_path / "ml-100k.zip").write_bytes(content)
    (tmp_path / "ml-1m.zip").write_text("<html>Sign in to this network</html>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert fetch("ml-100k", url) == content
            failures = {"ml-1m": "not a zip", "ml-latest-small": "404", "x": "no edition"}
            for edition, message in failures.items():
                with pytest.raises(InputError, match=message):
                    fetch(edition, url)
        finally:
            server.shutdown()


def test_fetch_offline():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="offline"):
            fetch("ml-100k", f"http://127.0.0.1:{closed.getsockname()[1]}")
