"""The report in headless Chromium."""

import shutil
import string
from contextlib import contextmanager

import pytest

from wardround.server.report.drawing.svg import FONT, FONT_SIZE, text_width

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
QUIET += ["--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"]

ALWAYS = (
    "summary flow sites characteristics map importance progress replies traffic methods tripod-items study"
)
TESTED = f"{ALWAYS} curves metrics forest subgroup-forest subgroup-metrics"
BINARY_CURVES = [
    "ROC",
    "Calibration",
    "Net benefit",
    "Precision and recall",
    "Detection error trade-off (DET)",
]
PARTS = {
    "binary": (f"{TESTED} effects baselines", BINARY_CURVES),
    "multiclass": (f"{TESTED} classes", ["ROC", "Calibration"]),
    "regression": (f"{TESTED} effects", ["Calibration", "Mean residual", "Spread of the residuals"]),
    "comparison": (f"{TESTED} effects differences arms fidelity virtual-privacy", BINARY_CURVES),
    "hostile": (f"{TESTED} effects differences arms", BINARY_CURVES),
    "unvalidated": (ALWAYS, []),
}
# The labels that a drawing's edge cuts off.
CUT_OFF = """[...document.querySelectorAll('.panel > svg text')].filter(text => {
    const own = text.getBoundingClientRect(), frame = text.closest('.panel > svg').getBoundingClientRect();
    return text.textContent && (own.left < frame.left - 2 || own.right > frame.right + 2
        || own.top < frame.top - 2 || own.bottom > frame.bottom + 2);
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@contextmanager
def opened(browser, result):
    """Fails if the page logs anything, opens a dialog or asks for anything but itself."""
    address, events = (result.folder / "report.html").as_uri(), []
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.on("request", lambda request: events.append(request.url))
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.goto(address)
    yield page
    page.close()
    assert events == [address]


@pytest.mark.parametrize("name", PARTS)
def test_every_part_shows_on_a_desktop_and_a_phone(browser, finished, name):
    parts, curves = PARTS[name]
    with opened(browser, finished(name)) as page:
        assert page.locator("#curves h3").all_inner_texts() == curves
        attention = page.locator(".attention h2").bounding_box()
        assert attention["y"] + attention["height"] < 700
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert [key for key in parts.split() if not page.locator(f"#{key}").is_visible()] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(CUT_OFF) == []


def test_names_stay_text(browser, finished):
    result = finished("hostile")
    with opened(browser, result) as page:
        assert page.title() == page.inner_text("h1") == result.results["study"]["name"]
        assert page.locator("script, i, svg b, td b").count() == 0
        assert "<i>St Mary" in page.inner_text("#forest")
        assert "</text><b>&amp;" in page.text_content("#curves")
        assert not {"\u202e", "\x07"} & set(page.content())


def test_print_cuts_off_nothing(browser, finished):
    with opened(browser, finished("comparison")) as page:
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 680, "height": 1000})  # A4 less its margins.
        assert page.evaluate("document.documentElement.scrollWidth") <= 680
        scrolling = "boxes => boxes.filter(box => getComputedStyle(box).overflowY != 'visible').length"
        assert page.eval_on_selector_all(".scroll, .whole, pre", scrolling) == 0


@pytest.mark.parametrize("font", [FONT, "'DejaVu Sans'"])
def test_no_letter_is_wider_than_the_room_kept_for_it(browser, font):
    letters = [*string.ascii_letters, *string.digits, *string.punctuation, *" …—−±×≤≥µ°²ßéÖøæŒłαβωΔ"]
    letters += map(chr, range(ord("А"), ord("я") + 1))
    measure = """([font, letters]) => {
        const pen = Object.assign(document.createElement('canvas').getContext('2d'), {font});
        return letters.map(letter => pen.measureText(letter).width / 100);
    }"""  # At a hundred times the size, where no width is rounded to a pixel.
    with browser.new_page() as page:
        widths = page.evaluate(measure, [f"{100 * FONT_SIZE}px {font}", letters])
    assert min(widths) > 0
    assert [a for a, width in zip(letters, widths, strict=True) if width > text_width(a)] == []
