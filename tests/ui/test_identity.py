import tomllib
from types import SimpleNamespace

import pytest
import streamlit as st

from fairrec import InputError
from fairrec.ui import identity, sharing

SETTINGS = 'client_id = "a"\ncookie_secret = "b"'


def set_up(monkeypatch, toml):
    monkeypatch.setattr(st, "secrets", SimpleNamespace(to_dict=lambda: tomllib.loads(toml)))
    return identity.sign_in_is_set_up()


@pytest.mark.parametrize("heading", ["[auht]", "[Auth]", "# [auth]", "[[auth]]", "[auth]\n[other]"])
def test_a_slip_that_still_parses_does_not_turn_sign_in_off(monkeypatch, heading):
    with pytest.raises(InputError, match=r"no \[auth\] table"):
        set_up(monkeypatch, f"{heading}\n{SETTINGS}")


def test_other_secrets_do_not_ask_for_sign_in(monkeypatch):
    assert not set_up(monkeypatch, 'author = "x"\n[storage]\nclient_id = "a"')
    assert set_up(monkeypatch, f"[auth]\n{SETTINGS}")


@pytest.mark.parametrize(
    ("host", "local"),
    [
        ("localhost:8501", True),
        ("127.0.0.1", True),
        ("[::1]:80", True),
        ("localhost.example", False),
    ],
)
def test_which_addresses_work_on_this_machine_only(host, local):
    assert sharing.is_local(f"http://{host}/") is local
