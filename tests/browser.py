"""Chromium that can reach nothing but loopback, and a real JupyterLab to point it at."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

from helpers import need
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)


@contextlib.contextmanager
def chromium(**settings):
    """Yields a page. On leaving, nothing may have tried to reach another host."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "chromium is not on PATH")
    outside = []

    def guard(route):
        address = urlsplit(route.request.url)
        if address.scheme in ("file", "blob", "data") or address.hostname == "127.0.0.1":
            return route.continue_()
        outside.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[only_loopback])
        context = browser.new_context(**{"viewport": {"width": 1366, "height": 860}, **settings})
        context.route("**/*", guard)
        yield context.new_page()
        browser.close()
    assert outside == []


@contextlib.contextmanager
def jupyterlab(folder, base_url="/"):
    """Starts `rnn-edge-lab lab` in the folder and yields the address that it would open."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--no-browser --allow-root --ip 127.0.0.1 --port {port} --IdentityProvider.token=t"
    command = [sys.executable, "-m", "rnn_edge_lab", "lab", *flags.split()]
    private = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"), str(folder / "jupyter"))
    with subprocess.Popen(
        [*command, f"--ServerApp.base_url={base_url}"], cwd=folder, env=os.environ | private
    ) as server:
        try:
            while server.poll() is None and not _listens(port):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}{base_url}?token=t"
        finally:
            server.terminate()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def open_lesson(page, address, name):
    page.goto(address.replace("?", f"lab/tree/notebooks/{name}.ipynb?reset&"))


def run_all_cells(page, until):
    """Returns the first element that matches `until`, scrolled into view."""
    notebook = page.locator(".jp-NotebookPanel:visible")
    # The indicator also says idle before there is a kernel; the status bar does not.
    expect(page.locator("#jp-main-statusbar")).to_contain_text("(ipykernel) | Idle")
    kernel = notebook.locator(".jp-Notebook-ExecutionIndicator")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(kernel).to_have_attribute("data-status", "busy")
    expect(kernel).to_have_attribute("data-status", "idle")
    # JupyterLab renders only the cells near the viewport, so scroll as a reader would.
    pane, found = notebook.locator(".jp-WindowedPanel-outer"), notebook.locator(until).first
    for top in range(0, 20_000, 400):
        pane.evaluate("(pane, top) => pane.scrollTo({top})", top)
        page.wait_for_timeout(150)
        if found.is_visible():
            break
    found.scroll_into_view_if_needed()
    return found


def graph_in(place):
    return place.frame_locator(".rel-graph iframe")
