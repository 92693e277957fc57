"""A learner in real JupyterLab, behind a hub's base URL."""

from browser import chromium, expect, graph_in, jupyterlab, open_lesson, run_all_cells


def test_a_toggle_changes_the_graph_and_the_verdict(tmp_path):
    with chromium() as page, jupyterlab(tmp_path, "/user/x/") as address:
        page.goto(address)
        expect(
            page.get_by_role("heading", name="What does a three-line LSTM become").first
        ).to_be_visible()
        open_lesson(page, address, "03-vpu-lstm")
        explorer = run_all_cells(page, until=".rel-explorer")
        graph = graph_in(explorer)
        expect(explorer.locator(".rel-panel")).to_contain_text("outputs.size() == 1")
        expect(graph.locator('[id="node-name-/lstm/LSTM"] text.rel-mark')).to_have_text("✗ error")

        explorer.get_by_label("Repair").focus()
        page.keyboard.press("ArrowDown")
        expect(explorer.get_by_role("button", name="After: accepted")).to_be_visible()
        expect(graph.locator('[id="node-name-/lstm/LSTM/step4/Gemm"]')).to_be_attached()
        expect(graph.locator(".rel-mark")).to_have_count(0)

        explorer.get_by_role("button", name="Before: rejected").focus()
        page.keyboard.press("Enter")
        expect(graph.locator('[id="node-name-/lstm/LSTM"]')).to_be_attached()
        explorer.get_by_role("button", name="Save this graph").click()
        expect(explorer).to_contain_text("Saved the “Before” graph")
        assert (tmp_path / "course/notebooks/model.onnx").exists()
