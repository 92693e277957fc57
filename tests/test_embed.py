"""Embedded pages: as plain files, in MkDocs and in Sphinx, with the network blocked."""

import base64
import gzip
import json
import re
import shutil
import subprocess
import sys

import onnx
import pytest
import torch
from browser import chromium, expect, graph_in
from helpers import classifier, layer_model

import rnn_edge_lab as lab
from rnn_edge_lab.cli import main

NAME = "</script><img src=x onerror=alert(1)>"


def stored(path):
    packed = re.search(r'id="data">(.*?)<', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture(scope="module")
def page_and_snippet(tmp_path_factory):
    model, path = layer_model("LSTM", steps=25), tmp_path_factory.mktemp("embed") / "my model.html"
    model.graph.node[0].name = NAME
    return path, lab.embed(model, path)


def assert_it_works(place):
    graph = graph_in(place)
    expect(graph.locator("text.rel-mark")).to_have_text("✗ error")
    expect(place.locator(".rel-panel")).to_contain_text(NAME)
    place.get_by_role("combobox", name="Repair").select_option("stream")
    expect(place.get_by_role("button", name="After: accepted")).to_be_visible()
    expect(graph.locator('[id="input-name-h0_in"], [id$="Y_h_in"]').first).to_be_attached()
    expect(place.locator(".rel-code")).to_contain_text("stream=True")


def test_as_a_plain_file(page_and_snippet):
    with chromium() as page:
        page.goto(page_and_snippet[0].as_uri())
        assert_it_works(page)
        assert page.locator("img").count() == 0
        page.get_by_role("combobox", name="Repair").select_option("fix")
        page.get_by_role("button", name="Draw it anyway").click()
        expect(graph_in(page).locator('[id$="step24/Gemm"]').first).to_be_attached()


def test_two_share_a_page_and_one_is_in_a_closed_tab(page_and_snippet):
    path, snippet = page_and_snippet
    host = path.with_name("host.html")
    tab = f"<button onclick='tab.hidden = false'>Open</button><div id=tab hidden>{snippet}</div>"
    host.write_text(snippet + tab)
    with chromium() as page:
        page.goto(host.as_uri())
        assert_it_works(page.frame_locator("body > iframe"))
        page.get_by_role("button", name="Open").click()
        opened = page.frame_locator("#tab iframe")
        expect(graph_in(opened).locator("rect.rel-mark")).to_be_visible()
        assert_it_works(opened)


@pytest.mark.parametrize("tool", ["mkdocs", "sphinx"])
def test_in_a_teams_docs(tool, page_and_snippet, tmp_path):
    path, snippet = page_and_snippet
    (tmp_path / "docs").mkdir()
    shutil.copy(path, tmp_path / "docs")
    if tool == "mkdocs":
        (tmp_path / "mkdocs.yml").write_text(
            "site_name: Team\ntheme: {name: mkdocs, highlightjs: false}"
        )
        (tmp_path / "docs/index.md").write_text(f"# Our model\n\n{snippet}\n")
        command = ["mkdocs", "build", "--strict"]
    else:
        (tmp_path / "docs/conf.py").write_text(f"html_extra_path = [{path.name!r}]")
        (tmp_path / "docs/index.rst").write_text(
            f"Our model\n=========\n\n.. raw:: html\n\n   {snippet}\n"
        )
        command = ["sphinx", "-W", "docs", "site"]
    subprocess.run([sys.executable, "-m", *command], cwd=tmp_path, check=True)
    with chromium() as page:
        page.goto((tmp_path / "site/index.html").as_uri())
        assert_it_works(page.frame_locator("iframe"))


def test_weights_are_left_out_unless_asked_for(tmp_path, capsys):
    model = layer_model("GRU", given=["B", "h1"])
    model.doc_string = "/home/someone/secret.py"
    onnx.save(model, tmp_path / "m.onnx")
    numbers = [each.raw_data[:4] for each in model.graph.initializer]
    for flags, present in (([], False), (["--weights"], True)):
        assert (
            main(["embed", str(tmp_path / "m.onnx"), "-o", str(tmp_path / "p.html"), *flags]) == 0
        )
        data = stored(tmp_path / "p.html")
        graphs = b"".join(map(base64.b64decode, data["graphs"]))
        assert [number in graphs for number in numbers] == [present] * 4
        assert b"secret" not in graphs and b"rnn_edge_lab.stream" not in graphs
        assert str(tmp_path) not in json.dumps(data)
    printed = capsys.readouterr()
    assert '<iframe src="p.html"' in printed.out and "18 of 18" in printed.err


def test_a_torch_module_gets_few_dynamo_variants(tmp_path):
    lab.embed(classifier(torch.nn.GRU), tmp_path / "p.html", torch.randn(1, 3, 5), target="st-cpu")
    codes = [variant["code"] for variant in stored(tmp_path / "p.html")["variants"]]
    assert (len(codes), sum("dynamo=True" in code for code in codes)) == (27, 3)
    with chromium() as page:
        page.goto((tmp_path / "p.html").as_uri())
        page.get_by_label("Dynamic batch").check()
        expect(page.locator(".rel-code")).to_contain_text("dynamic_axes")
        page.get_by_role("combobox", name="Exporter").select_option("dynamo")
        expect(page.get_by_label("Dynamic batch")).not_to_be_checked()
        expect(page.locator("#note")).to_contain_text("Dynamic batch")


def test_a_failure_keeps_the_old_page(tmp_path):
    (tmp_path / "p.html").write_text("old")
    with pytest.raises(lab.LabError, match="Did you mean 'vpu-lstm'"):
        lab.embed("vpu-lsmt", tmp_path / "p.html")
    assert (tmp_path / "p.html").read_text() == "old"
