"""The page at /, in a real browser."""

import shutil

import cv2
import numpy as np
import pytest
from handmade import write_findings, write_handmade
from http_clients import PATIENCE, TOKEN, png

playwright = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")
expect = playwright.expect
expect.set_options(timeout=1000 * PATIENCE)

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DROP = """files => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs the program chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE, timeout=1000 * PATIENCE)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(1000 * PATIENCE)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def drop(page, files):
    expect(page.get_by_text("Drop images here")).to_be_visible()
    page.evaluate(DROP, [[name, list(content)] for name, content in files.items()])


def test_dropped_images_show_their_status_label_and_heatmap(page, start, sample):
    service = start("fashion-mnist")
    noise = cv2.imencode(".png", np.random.default_rng(0).integers(0, 2, (28, 28), np.uint8) * 255)[1]
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(service.url)
    drop(page, {"trouser.png": sample.read_bytes(), "noise.png": noise.tobytes(), "notes.txt": b"notes"})
    expect(page.locator("article .status")).to_have_text(["ok", "unfamiliar", "error"])
    trouser, unfamiliar, error = page.locator("article").all()
    expect(trouser.locator(".answer")).to_contain_text("1 trouser, ")
    expect(trouser.get_by_alt_text("evidence for 1 trouser")).to_have_js_property("naturalWidth", 28)
    expect(unfamiliar.locator(".answer")).to_be_empty()
    expect(error).to_contain_text("not an image")
    assert all(url.removeprefix("blob:").startswith((service.url, "data:")) for url in asked)

    drop(page, {f"noise-{number}.png": noise.tobytes() for number in range(8)})
    expect(page.get_by_role("alert")).to_contain_text("as a whole")


def test_the_page_asks_for_the_token_and_users_text_stays_text(page, start, tmp_path):
    use = "<b>Children's</b> eardrums."
    model = write_handmade(tmp_path / "ears", classes=("<i>left</i>", "right"), intended_use=use)
    page.goto(start(model, token=TOKEN).url)
    for token, shown in [("wrong", "not this service's token"), (TOKEN, use)]:
        page.get_by_label("needs its token").fill(token)
        page.get_by_role("button", name="Continue").click()
        expect(page.get_by_text(shown)).to_be_visible()
    chosen = {"name": "<u>ear.png", "mimeType": "image/png", "buffer": png(255, 0)}
    page.get_by_label("Drop images here").set_input_files(chosen)
    expect(page.locator("article .answer")).to_have_text("<i>left</i>, 100.0%")
    expect(page.locator("article h2")).to_have_text("<u>ear.png")
    assert page.locator("b, i, u").count() == 0


def test_each_finding_has_its_own_status(page, start, tmp_path):
    page.goto(start(write_findings(tmp_path / "findings")).url)
    drop(page, {"chest.png": png(255, 126)})
    expect(page.locator("article li")).to_contain_text(["ok left: present", "uncertain right: absent"])


def test_a_page_of_another_origin_cannot_have_an_image_classified(browser, start, handmade):
    ours, other = start(handmade), start(handmade)
    send = "([url, bytes]) => fetch(url, { method: 'POST', mode: 'no-cors', body: new Uint8Array(bytes) })"
    with browser.new_page(bypass_csp=True) as page:  # another site would not have our page's own restraint
        page.goto(other.url, timeout=1000 * PATIENCE)
        page.evaluate(send, [f"{ours.url}/predict", list(png(255, 0))])
    metrics = ours.client.get("/metrics").text
    assert 'cel_edge_requests_total{code="403",route="other"} 1.0' in metrics
    assert 'cel_edge_predictions_total{status="ok"} 0.0' in metrics
