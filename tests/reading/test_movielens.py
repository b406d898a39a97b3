import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from fairrec.base import InputError
from fairrec.reading import movielens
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


@contextmanager
def serving(answer, authority=None):
    """The address of a server on loopback that sends these bytes. With None, it hangs."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            done.wait() if answer is None else self.wfile.write(answer)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{'https' if authority else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            done.set()
            server.shutdown()


def ok(body, length=None):
    return b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (length or len(body), body)


def test_fetch_needs_a_certificate_that_is_trusted(examples, monkeypatch, tmp_path):
    content, authority = (examples / "dataset.zip").read_bytes(), trustme.CA()
    with serving(ok(content), authority) as url:
        with pytest.raises(InputError, match="certificate cannot be trusted"):
            fetch("ml-100k", url)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert fetch("ml-100k", url) == content


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (b"HTTP/1.0 403 Forbidden\r\n\r\n", "error 403"),
        (ok(b"<html>Sign in to this network</html>"), "not a zip"),
        (ok(b"PK\3\4 and no more", length=5000), "cut short"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n50\r\nPK\3\4", "cut short"),
        (b"", "cut short"),
        (None, "did not answer for 0.5 seconds"),
    ],
    ids=["refused", "a portal", "cut off", "cut off in a chunk", "closed", "hanging"],
)
def test_a_failed_fetch_names_its_cause_and_another_way(answer, message, monkeypatch):
    monkeypatch.setattr(movielens, "TIMEOUT_SECONDS", 0.5 if answer is None else 20)
    with serving(answer) as url, pytest.raises(InputError, match=f"{message}.*in a browser"):
        fetch("ml-100k", url)


def test_fetch_offline():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="offline"):
            fetch("ml-100k", f"http://127.0.0.1:{closed.getsockname()[1]}")
