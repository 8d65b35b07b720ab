"""The ticket as an Agent sees it. DESKINLET_TEST_SCREENSHOTS may name a folder for pictures."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.wsgi import get_wsgi_application
from werkzeug.serving import make_server

from tests.desk import answer_to, letter, receive, reply

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture
def site(queue):
    server = make_server("127.0.0.1", 0, get_wsgi_application(), threaded=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(server.serve_forever)
        yield f"http://127.0.0.1:{server.port}"
        server.shutdown()


def test_agent_reads_the_exchange_and_nothing_in_it_runs_or_loads(inlet, agent, site):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    markup = f'<script>alert(1)</script><img src="{site}/pixel" onerror="alert(2)">'
    body = f"It prints this:\n\n{markup}\n\n![]({site}/pixel) [manual]({site}/pixel)"
    files = {"log.txt": b"jam", "sums.xlsx": b"PK", "page.html": markup.encode()}
    data = letter(f"Printer {markup[:25]}", body=body, html=f"<b>It prints</b>{markup}", files=files)
    ticket = receive(inlet, data)
    receive(inlet, answer_to(reply(agent, ticket)[0], body="Yes, and it still jams."))
    answered, dialogs = [], []

    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=FLAGS) as browser,
    ):
        context = browser.new_context(viewport={"width": 1400, "height": 900})
        context.route(
            "**", lambda route: route.continue_() if route.request.url.startswith(f"{site}/") else route.abort()
        )
        context.add_cookies([{"name": "sessionid", "value": agent.cookies["sessionid"].value, "url": site}])
        page = context.new_page()
        page.on("response", lambda response: answered.append(response.url))
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))

        page.goto(f"{site}/tickets/{ticket.pk}/")
        if folder := os.environ.get("DESKINLET_TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/helpdesk-ticket.png", full_page=True)
        shown = page.inner_text("body")
        for text in (markup, "Have you tried again?", "Yes, and it still jams.", *files):
            assert text in shown
        page.goto(site + page.locator("a[href*=attachment_preview]").first.get_attribute("href"))
        assert page.inner_text("b") == "It prints"

    assert dialogs == []
    assert f"{site}/pixel" not in answered
