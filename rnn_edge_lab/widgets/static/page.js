// The static page's host for a VariantView. Every variant was computed ahead.
const { variants, graphs } = await unpack(document.getElementById("data").textContent);
const view = new VariantView(document.getElementById("netron").textContent);
const form = document.querySelector("form");
const controls = [...form.elements];
const chosen = (control) => (control.type === "checkbox" ? Number(control.checked) : control.selectedIndex);

// Not every combination is stored. The control that was just changed wins, and the rest follow.
function update(changed) {
  const agreement = ({ choice }) => controls.reduce(
    (sum, control, index) => sum + (choice[index] === chosen(control)) * (control === changed ? 100 : 1), 0);
  const best = variants.reduce((a, b) => (agreement(b) > agreement(a) ? b : a));
  const moved = controls.filter((control, index) => chosen(control) !== best.choice[index]);
  controls.forEach((control, index) => {
    control[control.type === "checkbox" ? "checked" : "selectedIndex"] = best.choice[index];
  });
  document.getElementById("note").textContent = moved.length
    ? `This page has dynamo with the first options only, so it reset: ${moved.map((c) => c.title).join(", ")}.`
    : "";
  view.show({ ...best, sides: best.sides.map((side) => ({ ...side, graph: graphs[side.graph] })) });
}

document.querySelector("main").append(view.root);
form.addEventListener("change", (event) => update(event.target));
update();
