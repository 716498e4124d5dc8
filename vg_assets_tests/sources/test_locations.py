import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vg_assets.sources.credentials import redact_text
from vg_assets.sources.locations import is_remote, join, parent, redact


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/data/what? a@b.mp4", "/data/what? a@b.mp4"),
        ("s3://bucket/a@b:c/x.mp4", "s3://bucket/a@b:c/x.mp4"),
        ("https://host:8443/a@2x.mp4", "https://host:8443/a@2x.mp4"),
        ("https://[::1]:80/a@2x.mp4", "https://[::1]:80/a@2x.mp4"),
        ("https://host/x.mp4?sig=SECRET&by=a@b", "https://host/x.mp4"),
        ("https://me:SECRET@host/x.mp4", "https://host/x.mp4"),
        ("https://SECRET@host/x.mp4", "https://host/x.mp4"),
        ("https://me:SEC@RET@host/x.mp4", "https://host/x.mp4"),
        ("s3://KEY:SEC/RET@bucket/x.mp4", "s3://bucket/x.mp4"),
        ("https://me:123/SECRET@host/x.mp4", "https://host/x.mp4"),
        ("https://me:p@ss/SECRET@host:8443/x.mp4", "https://host:8443/x.mp4"),
        ("https://me:123#SECRET@files.example.com", "https://files.example.com"),
        ("s3://KEY:123/SECRET@bucket/a@2x.mp4", "s3://bucket/a@2x.mp4"),
        ("https://me:SECRET@host/@user/a@2x.mp4", "https://host/@user/a@2x.mp4"),
        ("https://host:8443/x.mp4?by=a@b&sig=SECRET", "https://host:8443/x.mp4"),
        ("https://host/x.mp4#access_token=SECRET", "https://host/x.mp4"),
        ("s3://bucket/what? #1.mp4", "s3://bucket/what? #1.mp4"),
        ("https://me:SEC?RET@host/x.mp4?sig=SECRET", "https://host/x.mp4"),
    ],
)
def test_redact(location, expected):
    assert redact(location) == expected


@pytest.mark.parametrize(
    ("location", "expected"), [("gs://b/x", True), ("HTTPS://h/x", True), ("/a/s3://b", False), ("x", False)]
)
def test_is_remote(location, expected):
    assert is_remote(location) is expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("/media/", "/media/a #1?.mp4"),
        ("s3://b/media", "s3://b/media/a #1?.mp4"),
        ("https://h/media/?sig=a/b", "https://h/media/a%20%231%3F.mp4?sig=a/b"),
    ],
)
def test_a_name_stays_a_name(folder, expected):
    assert join(folder, "a #1?.mp4") == expected
    assert join(parent(expected), "a #1?.mp4") == expected


@settings(derandomize=True, deadline=None)
@given(st.text("a1/?#:@.", max_size=6), st.text("a1/?#:@.", max_size=6))
def test_no_password_survives(before, after):
    assert "SECRET" not in redact(f"https://me:{before}SECRET{after}z@host/x.mp4")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://youtube.com/watch?v=a-B_c&t=30s", None),
        ("see https://h/page#part, or what?x=1", None),
        ("https://h/watch?v=ID&si=SECRET", "https://h/watch?v=ID"),
        ("https://h/a.mp4?t=SECRET&any_name=SECRET", "https://h/a.mp4"),
        ("https://h/go?file=https%3A//b/x%3Fsig%3DSECRET", "https://h/go"),
        ("['https://h/a?s=SECRET', 'ftp://me:SECRET@h/b']", "['https://h/a', 'ftp://h/b']"),
        ("https://h/a|https://me:SECRET@h/b", "https://h/a|https://h/b"),
        ('{"u": "https:\\/\\/me:SECRET@h\\/a"}', '{"u": "https://h/a"}'),
        ("https://h/a b.mp4?Signature=SECRET", "https://h/a b.mp4"),
        ("https://h/a#token=SECRET", "https://h/a"),
    ],
)
def test_addresses_in_text_keep_only_what_names_a_page(text, expected):
    assert redact_text(text) == (expected or text)
