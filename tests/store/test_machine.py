import psutil
import pytest

from fairrec.store.machine import total_memory

MACHINE = psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("membership", "limits", "expected"),
    [
        ("0::/", {"memory.max": "5000\n"}, 5000),
        ("0::/", {"memory.max": "max\n"}, MACHINE),
        ("0::/slice/unit", {"slice/memory.max": "70", "slice/unit/memory.max": "max"}, 70),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "900"}, 900),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63)}, MACHINE),
        (None, {}, MACHINE),
    ],
    ids=["container", "no limit", "systemd", "container v1", "no limit v1", "not Linux"],
)
def test_a_cgroups_limit_counts_as_the_memory_that_there_is(tmp_path, membership, limits, expected):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert total_memory(tmp_path) == expected
