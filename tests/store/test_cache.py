import os
import signal
import subprocess
import sys

import joblib
import numpy as np

from fairrec.store import cache as module
from fairrec.store.cache import DiskCache
from fairrec.store.keys import fingerprint


def test_a_key_sees_one_changed_value_in_a_large_array():
    values = np.zeros(2_000_000, np.int8)
    before, values[1_234_567] = fingerprint(values), 1
    assert fingerprint(values) != before


def test_artifacts_are_joblib_files_and_any_damage_is_a_miss(tmp_path):
    cache = DiskCache(tmp_path, "a", 10**7)
    cache.put("key", np.arange(1000))
    [path] = cache.folder.iterdir()
    assert joblib.load(path).sum() == cache.get("key").sum() == 499_500
    whole = path.read_bytes()
    for damaged in (whole[:-50], b"", whole[:4000] + b"\xff" + whole[4001:]):
        path.write_bytes(damaged)
        assert cache.get("key") is None


def test_other_code_or_libraries_find_nothing(tmp_path, monkeypatch):
    cache = DiskCache(tmp_path, "a", 10**7)
    cache.put("key", 1)
    monkeypatch.setattr(module, "code_version", lambda: "other")
    assert cache.get("key") is None


def test_all_folders_stay_within_the_limit_and_recent_use_counts(tmp_path):
    caches = [DiskCache(tmp_path, name, 100_000) for name in "ab"]
    for n in range(40):
        caches[n % 2].put(str(n), bytes(10_000))
        os.utime(caches[n % 2]._path(str(n)), (n + 1, n + 1))
        assert caches[0].get("0") is not None
    assert sum(path.stat().st_size for path in tmp_path.glob("*/*")) <= 100_000
    assert caches[1].get("1") is None and caches[1].get("39") is not None


def test_a_kill_in_mid_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    script = (
        "import os, pathlib, sys\nfrom fairrec.store.files import atomically\n"
        "with atomically(pathlib.Path(sys.argv[1])) as file:\n"
        "    file.write(b'new'); file.flush(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == b"old"
