// The notebook's host for a VariantView. Python sends each variant as it is asked for.
export default {
  render({ model, el }) {
    const view = new VariantView(model.get("netron"), (side) => {
      model.set("side", side);
      model.save_changes();
    });
    model.on("change:variant", () => view.show(model.get("variant")));
    model.on("change:busy", () => view.setBusy(model.get("busy")));
    // As in keys.js, for a view that stands alone.
    el.addEventListener("focusin", ({ target }) => { target.dataset.lmSuppressShortcuts = "true"; });
    el.append(view.root);
    view.show(model.get("variant"));
    return () => view.graph.themeWatcher.disconnect();
  },
};
