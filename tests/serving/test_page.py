"""The server's page, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.browser import page_of
from tests.serving.running import running
from tests.support import command

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def address(model_dir, tmp_path_factory):
    key = tmp_path_factory.mktemp("server") / "key"
    key.write_text("sesame")
    with running(command("server", output_dir=model_dir, api_key_file=key, max_lines=2)) as server:
        yield server[1]


@pytest.fixture
def page(address):
    with page_of(address) as opened:
        expect(opened.locator("#error")).to_contain_text("API key")
        opened.fill("#key", "sesame")
        opened.press("#key", "Enter")
        expect(opened.locator("#key-form")).to_be_hidden()
        yield opened


def test_typed_lines_get_outputs_alternatives_pieces_and_a_map(page, model):
    page.fill("#input", "one two\n\nfive")
    page.press("#input", "Control+Enter")
    expect(page.locator("#lines .text")).to_have_text(["eins zwei", "", "fünf"])
    expect(page.locator("#alternatives .choice")).to_have_count(4)
    page.locator("#lines .choice").last.click()
    attention = model.attention("five")
    expect(page.locator(".piece")).to_have_text(attention.output_pieces)
    expect(page.locator("#map rect")).to_have_count(attention.mean.size)


def test_a_dropped_file_comes_back_line_for_line(page):
    content = list("one\r\n\r\ntwo three\r\nfour\r\n".encode("utf-16"))
    dragged = page.evaluate_handle(
        """(bytes) => {
          const data = new DataTransfer();
          data.items.add(new File([new Uint8Array(bytes)], "lines.txt"));
          return data;
        }""",
        content,
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dragged})
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.path().read_bytes() == b"eins\n\nzwei drei\nvier\n"


def test_text_stays_text_and_mistakes_are_shown(page):
    page.fill("#input", f"one < two {MARKUP}")
    page.click("#decode")
    expect(page.locator("#map svg")).to_contain_text("<")
    expect(page.locator("#lines .flag").first).to_contain_text("never saw the characters '<'")
    page.set_input_files("#file", {"name": MARKUP, "mimeType": "text/plain", "buffer": b"\xe9"})
    expect(page.locator("#error")).to_contain_text(f"{MARKUP} is not UTF-8")
    page.fill("#input", "one\n" * 4 + "x" * 10_001)
    page.click("#decode")
    expect(page.locator("#error")).to_contain_text("Line 5 has over 10,000")
    assert page.locator("img").count() == 1


def test_a_server_that_refuses_n_best_is_asked_without_it(model_dir):
    settings = "return_beams=true"
    with (
        running(command("server", output_dir=model_dir, decode_hparams=settings)) as server,
        page_of(server[1]) as page,
    ):
        page.fill("#input", "one two")
        page.press("#input", "Control+Enter")
        expect(page.locator("#lines .text")).to_have_text(["eins zwei"])
