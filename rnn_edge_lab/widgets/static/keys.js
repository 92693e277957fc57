// JupyterLab takes Enter, Space and the arrows for its own shortcuts, unless the focused element
// itself opts out. Marking a box around it is not enough.
export default {
  render({ el }) {
    const claim = ({ target }) => {
      if (el.parentElement?.contains(target)) target.dataset.lmSuppressShortcuts = "true";
    };
    document.addEventListener("focusin", claim);
    return () => document.removeEventListener("focusin", claim);
  },
};
