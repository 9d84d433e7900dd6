"""The page, as a user drives it in Chromium."""

import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

import tiler
from benchmarks.serving import running
from tests import bare_kernel
from tests.bare_kernel import MARKUP
from tiler.emit.header import c_header
from tiler.kernels.catalog import describe_kernels

ADD = {"kernel": "add_example_v2", "soc": "Ascend910B2", "shape": [1000003], "dtype": "float32"}
NO_BACKGROUND_TRAFFIC = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def url():
    with running(kernel_files=bare_kernel.__file__) as server:
        yield server.url + "/"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these checks need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)


@pytest.fixture
def page(browser, url):
    """Any script error, dialog, blocked load or request to another host fails the test."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append("a dialog"), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(url) or faults.append(sent.url))
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    yield page
    page.close()
    assert faults == []


def settled(page):
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")


def visit(page, url, state=()):
    page.goto("about:blank")
    page.goto(f"{url}#{urlencode(state)}")
    settled(page)


def field(page, label):
    return page.get_by_label(label, exact=True)


def enter(page, label, text):
    field(page, label).fill(text)
    field(page, label).press("Enter")
    settled(page)


def error_of(page, label):
    return page.locator(f"#{field(page, label).get_attribute('id')}-error")


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.path().read_bytes()


@pytest.mark.parametrize("kernel", describe_kernels(), ids=lambda kernel: kernel["name"])
def test_each_example_is_drawn_and_gives_the_librarys_bytes(page, url, kernel):
    visit(page, url)
    field(page, "Kernel").select_option(kernel["name"])
    for index, example in enumerate(kernel["examples"]):
        page.get_by_role("group", name="Examples").get_by_role("button").nth(index).click()
        settled(page)
        expect(page.locator("#summary")).to_contain_text("Passed")
        for panel in ("by-cores", "by-choice"):
            expect(page.locator(f"#{panel} .mark.winner")).to_be_visible()
        for shape in ("#cores rect.full", "#memory rect.c0", "#timeline rect:not(.free)"):
            expect(page.locator(shape).first).to_be_visible()
        assert download(page, "Download bytes") == tiler.solve(**example).data


def test_a_pin_shows_its_cost_and_travels_in_the_link(page, url):
    visit(page, url)
    page.locator("#by-cores").get_by_role("button", name="cores 2:").click()
    pinned = tiler.solve(**ADD, pin={"cores": 2})
    ratio = pinned.cost.time_us / tiler.solve(**ADD).cost.time_us
    expect(page.locator("#summary")).to_contain_text(f"Cost of the pins{ratio:.3g}")
    expect(page.locator("#by-cores .mark.pinned")).to_have_text("pinned: 2")
    field(page, "Time against").last.select_option("per_core")
    settled(page)
    page.get_by_role("button", name="Copy link").click()
    link = field(page, "Link to this tiling").input_value()

    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#against option:checked")).to_have_text("per_core")
    assert download(page, "Download header").decode() == c_header(pinned)
    page.get_by_role("button", name="Unpin cores").click()
    expect(page.locator("#summary")).not_to_contain_text("Cost of the pins")
    page.go_back()
    expect(page.locator("#summary")).to_contain_text("Cost of the pins")


def test_a_download_straight_after_an_edit_is_for_the_new_request(page, url):
    visit(page, url)
    field(page, "Shape").fill("77777")
    assert download(page, "Download bytes") == tiler.solve(**ADD | {"shape": [77777]}).data


def test_the_keyboard_pins_a_point_and_keeps_its_place(page, url):
    visit(page, url)
    page.get_by_role("button", name="Copy link").focus()
    for key in ("Tab", "Home", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(field(page, "cores")).to_have_value("3")
    expect(page.get_by_role("button", name="(pinned)")).to_be_focused()


def test_errors_stand_beside_their_field_and_the_old_answer_is_withdrawn(page, url):
    visit(page, url, {"kernel": "expandv"})
    for label, bad, message in [
        ("Shape", "8, 0", "nothing to launch"),
        ("out_shape", "8, many", "dynamic dimension"),
        ("tile", "100000", "would work"),
        ("max_ub_bytes", "1", "ub_capacity"),
    ]:
        good = field(page, label).input_value()
        enter(page, label, bad)
        expect(error_of(page, label)).to_contain_text(message)
        expect(page.locator("[aria-invalid=true]")).to_have_count(1)
        expect(page.locator("#answer")).to_have_attribute("inert", "")
        enter(page, label, good)
        expect(page.locator(".error:visible, #answer[inert]")).to_have_count(0)


@pytest.mark.parametrize("key", ["kernel", "soc", "shape", f"attrs.{MARKUP}", f"pin.{MARKUP}"])
def test_markup_in_a_link_stays_text(page, url, key):
    visit(page, url, ADD | {"shape": "64", key: MARKUP})
    expect(page.locator("[aria-invalid=true]")).to_have_attribute("name", key)
    expect(page.locator(".error:visible")).to_contain_text("<img")
    assert page.locator("img").count() == 0


def test_a_bare_kernel_with_markup_and_wide_integers(page, url):
    visit(page, url, {"kernel": "bare"})
    for text in ("Not run", MARKUP, f"Tiling key {bare_kernel.KEY}"):
        expect(page.locator("#summary")).to_contain_text(text)
    expect(page.locator("#struct .members")).to_contain_text(str(bare_kernel.MAGIC))
    expect(page.locator("#timeline")).to_contain_text("no replay")
    assert page.locator("img").count() == 0
    page.get_by_role("button", name="max_cores 7:").click()
    expect(page.locator("#summary")).to_contain_text("block_dim 7")


def test_the_timeline_of_a_long_run_opens_zoomed_in_and_reaches_its_end(page, url):
    visit(page, url, ADD | {"shape": 1 << 36})
    folded = page.locator("#timeline rect.folded")
    expect(page.locator("#timeline rect.shaded").first).to_be_visible()
    expect(folded).to_have_count(0)
    field(page, "Position").press("End")
    expect(page.locator("#timeline rect:not(.free)").first).to_be_visible()
    field(page, "Zoom").press("Home")
    expect(folded).to_have_count(3)


@pytest.mark.parametrize("kernel", ["cumsum", "matmul"])
def test_a_narrow_window_needs_no_sideways_scroll(page, url, kernel):
    page.set_viewport_size({"width": 340, "height": 700})
    visit(page, url, {"kernel": kernel})
    expect(page.locator("#by-cores .mark.winner")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_lost_connection_is_said_and_a_retry_works(page, url):
    visit(page, url)
    page.context.set_offline(True)
    enter(page, "Shape", "4096")
    expect(page.locator(".error:visible")).to_contain_text("did not answer")
    page.context.set_offline(False)
    page.get_by_role("button", name="Solve").click()
    expect(page.locator("#summary-title")).to_contain_text("[4096]")


def test_a_typed_pin_survives_a_slow_click_on_pin(page, url):
    visit(page, url)
    field(page, "cores").fill("5")
    page.get_by_role("button", name="Pin cores", exact=True).hover()
    page.mouse.down()
    expect(page.locator("#summary")).to_contain_text("Cost of the pins")
    page.mouse.up()
    settled(page)
    expect(field(page, "cores")).to_have_value("5")
    expect(page.locator("#summary")).to_contain_text("block_dim 5")


def test_another_kernel_keeps_the_chip_and_shows_its_exact_workspace(page, url):
    visit(page, url, ADD | {"soc": "Ascend910B4", "shape": "64"})
    field(page, "Kernel").select_option("stft")
    expect(page.locator("#summary-title")).to_contain_text("stft")
    expect(field(page, "Chip")).to_have_value("Ascend910B4")
    [example, *_] = next(k for k in describe_kernels() if k["name"] == "stft")["examples"]
    workspace = tiler.solve(**example | {"soc": "Ascend910B4"}).workspace_bytes
    expect(page.locator("#summary")).to_contain_text(f"Workspace {workspace:,} B")


def test_a_link_with_an_unknown_key_or_no_chip_is_not_answered(page, url):
    visit(page, url, ADD | {"shape": "64", "maxcores": 2})
    expect(page.locator(".error:visible")).to_contain_text("unknown key: maxcores")
    expect(page.locator("#answer")).to_be_hidden()
    visit(page, url, {"kernel": "add_example_v2", "shape": "64", "dtype": "float32"})
    expect(error_of(page, "Chip")).to_contain_text("required")
