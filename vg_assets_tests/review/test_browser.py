"""The report, in headless Chromium."""

import shutil
from urllib.parse import urlsplit

import pytest

from vg_assets_tests.project import wait_until
from vg_assets_tests.review.test_previews import built

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="there is no `chromium` on PATH")

PATIENCE_SECONDS = 240
SCRIPT = "<script>document.title = 'ran'</script> [a link](/elsewhere)"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1800, "height": 1200}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.route(lambda url: urlsplit(url).hostname not in ("127.0.0.1", None), lambda route: route.abort())
        yield page
        browser.close()


def test_the_report_shows_a_script_as_text_and_its_previews_play(project, page, tiny_models):
    project.dataset.update(models=tiny_models, encoders={}, duration=1.0)
    project.add_clips(1)
    project.write_captions([("c0", SCRIPT)])
    alone = shutil.copy(built(project).report, project.folder / "alone.html")
    shutil.rmtree(project.output)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(alone.as_uri())

    expect(page.locator(".preview .caption")).to_have_text(SCRIPT)
    expect(page.locator("script")).to_have_count(0)
    assert page.title().startswith("vgg/train v0001")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]

    if not page.evaluate(
        """document.querySelector('video').canPlayType('video/mp4; codecs="avc1.64001f"')"""
    ):
        pytest.skip("this Chromium has no H.264 decoder, so the previews cannot be played")
    players = page.locator("video, audio").all()
    assert len(players) == 3
    for player in players:
        player.scroll_into_view_if_needed()
        player.evaluate("player => { player.muted = true; return player.play(); }")
        wait_until(lambda player=player: player.evaluate("player => player.currentTime > 0.3"))
    decoded = page.locator("video").evaluate_all(
        "all => all.map(video => video.getVideoPlaybackQuality().totalVideoFrames)"
    )
    assert min(decoded) > 1
