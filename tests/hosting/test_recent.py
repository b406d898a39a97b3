from fairrec.hosting.recent import Recent


def test_the_least_recently_used_goes_first_and_an_oversized_value_stays_alone():
    recent = Recent(4, 4, len)
    for key in "abac":
        recent.put((key,), "xx")
    assert [recent.get((key,)) for key in "abc"] == ["xx", None, "xx"]
    assert recent.make(("d",), lambda: "x" * 9) == recent.get(("d",)) and not recent.get(("a",))


def test_a_value_is_made_once_until_its_upload_is_forgotten():
    recent, made = Recent(4), []
    for upload in "aab":
        recent.make((upload, "chart"), lambda upload=upload: made.append(upload))
    recent.forget(("a",))
    for upload in "ab":
        recent.make((upload, "chart"), lambda upload=upload: made.append(upload))
    assert made == ["a", "b", "a"]
