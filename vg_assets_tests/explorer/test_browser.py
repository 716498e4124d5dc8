"""The explorer in headless Chromium, through the port of a real `vg-assets ui`."""

from urllib.parse import urlsplit

import pytest

from vg_assets_tests.explorer.sets import ARABIC, ODD_ID, SCRIPT, two_versions
from vg_assets_tests.project import wait_until
from vg_assets_tests.review import test_browser
from vg_assets_tests.ui import running_ui

expect, page, pytestmark = test_browser.expect, test_browser.page, test_browser.pytestmark


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return two_versions(tmp_path_factory.mktemp("explorer"))


@pytest.fixture(scope="module")
def url(project):
    with running_ui(project, "--allow-host", "gpu.example") as address:
        yield f"{address}/explore"


@pytest.fixture(autouse=True)
def nothing_is_fetched_from_elsewhere(page, url):
    asked, errors = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    yield
    assert [each for each in asked if not each.startswith((url, "data:"))] == []
    assert errors == []


def expect_ids(page, *ids):
    expect(page.locator("#rows .id")).to_have_text(list(ids))


def test_rows_are_searched_filtered_and_sorted(page, url):
    page.goto(url)
    page.get_by_role("link", name="Rows").click()
    expect_ids(page, "c0", ODD_ID, "wide", "c1", "broken", "lost")
    expect(page.get_by_text(SCRIPT)).to_be_visible()
    assert page.title().startswith("vgg/train v0002")
    wait_until(lambda: page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 4)

    page.get_by_role("searchbox").fill("ball RED")
    page.keyboard.press("Enter")
    expect_ids(page, "c0", "broken")
    page.get_by_label("Status").select_option("unreadable")
    expect_ids(page, "broken")
    page.get_by_role("link", name="broken").click()
    expect(page.locator("#origin")).to_contain_text("media/broken.mp4")
    expect(page.locator("#origin")).to_contain_text("train.tsv, line 6")
    expect(page.locator("#preview .note")).to_contain_text("unreadable")

    page.goto(f"{url}/vgg/train/current")
    page.get_by_label("Filter by column").select_option("aesthetic")
    page.get_by_label("Test").select_option("at least")
    page.get_by_label("Value").fill("3")
    page.get_by_role("button", name="Add filter").click()
    expect_ids(page, "c0", "c1", "lost")
    page.get_by_role("link", name="aesthetic", exact=True).click()
    expect_ids(page, "lost", "c0", "c1")
    page.get_by_role("link", name="c0").click()
    expect(page.locator("#versions table")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("h1")).to_have_text("c1 kept")


def test_a_row_shows_its_crop_its_cut_and_its_reconstruction(page, url):
    page.goto(f"{url}/vgg/train/current?search=wide")
    page.get_by_role("link", name="wide").click()
    expect(page.locator(".timeline small")).to_have_text(
        ["cut: 1.00 to 2.50 s", "video_latents: 1.00 to 1.62 s"]
    )
    frame, crop = (page.locator(name).bounding_box() for name in ("#source video", ".crop"))
    assert crop["x"] - frame["x"] == pytest.approx(frame["width"] / 4, abs=1)
    assert (crop["width"], crop["height"]) == pytest.approx((frame["width"] / 2, frame["height"]), abs=1)
    expect(page.locator("#features")).to_contain_text("float32 on CPU")

    page.get_by_role("button", name="Reconstruct").click()
    wait_until(lambda: page.locator("#reconstruction :is(img, .note)").count())
    assert page.locator("#reconstruction").inner_text().strip() == "reconstruction"

    if page.evaluate("""document.querySelector('video').canPlayType('video/mp4; codecs="avc1.64001f"')"""):
        for video in page.locator("video").all():
            wait_until(lambda video=video: video.evaluate("video => video.webkitAudioDecodedByteCount > 0"))
        page.locator("#source video").evaluate("video => { video.pause(); video.currentTime = 1.25; }")
        expect(page.locator(".seen video")).to_have_js_property("currentTime", 0.25)


def test_a_row_is_excluded_and_taken_back(page, url, project):
    file = project.folder / "vgg.excluded.txt"
    page.goto(f"{url}/vgg/train/current")
    page.get_by_role("link", name=ODD_ID).click()
    page.get_by_role("button", name="Exclude", exact=True).click()
    expect(page.get_by_text("The next build leaves it out.")).to_be_visible()
    assert file.read_text() == f"{ODD_ID}\n"
    page.get_by_role("button", name="Undo exclude").click()
    expect(page.get_by_role("button", name="Exclude", exact=True)).to_be_visible()
    assert file.read_text() == ""


def test_the_history_compares_versions_and_follows_a_row(page, url, project):
    page.goto(f"{url}/vgg/train")
    expect(page.locator(".version").first).to_contain_text(str(project.folder / "train.tsv"))
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".change b")).to_have_text(
        ["added: 1", "text_latents recomputed (caption changed): 1"]
    )
    expect(page.locator("#comparison .plus")).to_have_text("+ max_shrink: 0.9")
    page.locator("#comparison").get_by_role("link", name="c0").click()
    page.locator("#rows").get_by_role("link", name="c0").click()
    expect(page.locator("#versions td:last-child")).to_have_text(["kept shown here", "kept another caption"])
    page.locator("#versions").get_by_role("link", name="v0001").click()
    expect(page.locator(".caption")).to_have_text("a first caption")


@pytest.mark.parametrize("path", ["/current", "/current/rows/1", "/current/report"])
def test_pages_fit_a_phone_in_dark_mode_with_right_to_left_text(page, url, path):
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{url}/vgg/train{path}")
    expect(page.locator(".waiting")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 28)"
    first, last = page.get_by_text(ARABIC).first.evaluate(
        """element => [0, element.textContent.length - 1].map(place => {
            const range = new Range();
            range.setStart(element.firstChild, place);
            range.setEnd(element.firstChild, place + 1);
            return range.getBoundingClientRect().x;
        })"""
    )
    assert last < first - 50, "the exclamation mark ends the line, at its left"


def test_other_host_names_and_other_sites_are_refused(page, url, project):
    for host, status in {"localhost:8000": 200, "gpu.example": 200, "other.example": 403}.items():
        assert page.request.get(url, headers={"Host": host}).status == status
    address = f"{url}/vgg/train/current/rows/0/exclude"
    assert page.request.post(address, headers={"Origin": "http://other.example"}).status == 403
    assert "c0" not in "".join(file.read_text() for file in project.folder.glob("*.excluded.txt"))
    assert page.request.get(f"http://{urlsplit(url).netloc}/server_info").json()["dagster_version"]
