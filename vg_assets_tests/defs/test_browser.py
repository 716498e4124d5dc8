"""Dagster's UI as a user sees it, in headless Chromium. One test, since a UI is slow to start."""

import re

from vg_assets_tests.project import wait_until
from vg_assets_tests.review import test_browser
from vg_assets_tests.ui import running_ui

expect, page, pytestmark = test_browser.expect, test_browser.page, test_browser.pytestmark
SCRIPT = test_browser.SCRIPT
TICKS = """{ sensorOrError(sensorSelector: {
    sensorName: "watch_watched", repositoryName: "__repository__", repositoryLocationName: "vg_assets.definitions"
}) { ... on Sensor { sensorState { ticks(limit: 3) { skipReason } } } } }"""


def test_the_ui_builds_and_tells_the_truth(project, page, cli):
    project.add_clips(2)
    project.write_captions([("c0", SCRIPT), ("c1", "plain")])
    project.add_clips(1, "val", first=2)
    (project.folder / "gain.txt").write_text("1")
    project.dataset["encoders"]["clip_features"]["weights"] = "./gain.txt"
    project.dataset["watch_seconds"] = 5
    (project.folder / "half.tsv").write_text("id\tlabel\nc0\ta\nabsent\tb\n")
    project.other_datasets["watched"] = project.dataset | {
        "watch": True,
        "splits": {"train": "half.tsv", "val": "val.tsv"},
        "max_rejected": 0.1,
        "preview_rows": 0,
    }

    with running_ui(project) as url:
        # Dagster's welcome dialog would otherwise open over whatever is being clicked.
        assert page.request.post(f"{url}/graphql", data={"query": "mutation { setNuxSeen }"}).ok
        build_a_split(project, page, url)
        see_a_watched_run_fail_and_be_tried_again(project, page, url)
        see_an_edit_and_build_it_in_a_backfill(project, page, url)
        see_the_previews_and_the_report(page, url)
        execute_the_checks(page, url)
        assert cli(project, "restore", "vgg", "train", "v1").code == 0
        see_the_restored_version(project, page, url)


def see(page, url, pattern):
    """Some pages never ask again by themselves."""

    def is_shown():
        page.goto(url)
        try:
            expect(page.locator("body")).to_contain_text(re.compile(pattern, re.S), timeout=20_000)
        except AssertionError:
            return False
        return True

    wait_until(is_shown)


def has_report(project, split):
    return (
        project.current(split).parent / "reports" / project.current(split).resolve().name / "report.html"
    ).exists()


def build_a_split(project, page, url):
    page.goto(f"{url}/locations/vg_assets.definitions/asset-groups/vgg")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_text("Select a partition").click()
    page.get_by_role("menuitem", name="train").click()
    page.get_by_role("button", name="Launch 1 run").click()
    expect(page.get_by_text("Launched run")).to_be_visible()
    wait_until(lambda: has_report(project, "train"))
    assert project.table()["label"].tolist() == [SCRIPT, "plain"]
    assert not project.current("val").exists()


def runs(page, url, **wanted):
    query = "query($wanted: RunsFilter) { runsOrError(filter: $wanted) { ... on Runs { results { id status } } } }"
    answer = page.request.post(f"{url}/graphql", data={"query": query, "variables": {"wanted": wanted}})
    return answer.json()["data"]["runsOrError"]["results"]


def see_a_watched_run_fail_and_be_tried_again(project, page, url):
    wait_until(lambda: project.current("val", "watched").exists() and runs(page, url, statuses=["FAILURE"]))
    (failed,) = runs(page, url, statuses=["FAILURE"])
    see(page, f"{url}/runs/{failed['id']}?logs=rejected", "50.0% of the rows.*or raise max_rejected")
    checks = f"{url}/assets/watched/clip_index?view=checks&checkDetail=share_rejected"
    see(page, checks, "train: 50.0% of the rows")
    wait_until(
        lambda: "train: not built" in page.request.post(f"{url}/graphql", data={"query": TICKS}).text()
    )
    project.other_datasets["watched"]["max_rejected"] = 0.5
    project.save()
    wait_until(lambda: project.current("train", "watched").exists())


def see_an_edit_and_build_it_in_a_backfill(project, page, url):
    project.write_captions([("c0", SCRIPT), ("c1", "edited")])
    checks = f"{url}/assets/vgg/training_set?view=checks&checkDetail=up_to_date"
    see(page, checks, "train is out of date: edited captions: c1")
    see(page, f"{url}/assets/vgg/training_set?view=partitions&partition=train", "Unsynced")

    page.goto(f"{url}/locations/vg_assets.definitions/asset-groups/vgg")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()
    expect(page.get_by_text(re.compile("Created backfill"))).to_be_visible()
    see(page, checks, "Every split is up to date")
    wait_until(lambda: has_report(project, "train") and has_report(project, "val"))
    see(page, f"{url}/assets/vgg/training_set?view=partitions&partition=train", "v0002.*caption changed.: c1")


def see_the_previews_and_the_report(page, url):
    page.goto(f"{url}/assets/vgg/previews?view=partitions&partition=train")
    dialog = page.get_by_role("dialog")
    for name, pictures in (("thumbnails", 2), ("plots", 9)):
        page.get_by_role("row").filter(has_text=name).get_by_text("[Show Markdown]").click()
        expect(dialog.locator("img")).to_have_count(pictures)
        for image in dialog.locator("img").all():
            assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        if name == "thumbnails":
            expect(dialog.get_by_text(SCRIPT)).to_be_visible()
            expect(dialog.locator("a, script")).to_have_count(0)
        dialog.get_by_role("button", name="Close").click()
        expect(dialog).to_have_count(0)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="/explore/").click()
    expect(opened.value).to_have_title(re.compile("^vgg/train v000"))
    opened.value.close()

    page.goto(f"{url}/assets/vgg/previews?view=lineage&lineageScope=upstream&lineageDepth=9")
    for asset in ("inputs", "captions", "clip_index", "text_latents", "sync_features", "training_set"):
        expect(page.locator("svg").get_by_text(asset, exact=True).first).to_be_visible()


def execute_the_checks(page, url):
    checks = f"{url}/assets/vgg/training_set?view=checks"
    passed = "audit *Succeeded.*one_length *Succeeded.*share_rejected *Succeeded.*up_to_date *Succeeded"
    see(page, checks, passed)
    page.get_by_role("button", name="Execute all").click()
    expect(page.get_by_text("Launched run")).to_be_visible()
    wait_until(lambda: runs(page, url)[0]["status"] in ("SUCCESS", "FAILURE"))
    assert runs(page, url)[0]["status"] == "SUCCESS"
    see(page, checks, passed)


def see_the_restored_version(project, page, url):
    first = project.version().name
    see(page, f"{url}/assets/vgg/training_set?view=checks&checkDetail=up_to_date", f"{first} was restored")
    see(page, f"{url}/assets/vgg/training_set?view=partitions&partition=train", f"Unsynced.*versions/{first}")
    expect(page.locator("body")).to_contain_text(
        re.compile(r"train\.tsv.*project/media.*gain\.txt.*config", re.S)
    )
    with page.expect_popup() as opened:
        page.get_by_role("link", name="/explore/vgg/train", exact=True).first.click()
    for name in (first, "v0002"):
        expect(opened.value.locator("body")).to_contain_text(name)
