// Runs inside the sandboxed frame: starts Netron from the files that the parent sends, then
// draws each model that arrives on the port. This uses Netron's private API.
addEventListener("message", async ({ data: { files }, ports: [port], source }) => {
  if (source !== parent || !files) return;
  const netron = await startNetron(files);
  const themed = [...document.styleSheets]
    .flatMap((sheet) => [...sheet.cssRules])
    .filter((rule) => rule.conditionText?.includes("prefers-color-scheme"));
  let queue = Promise.resolve();
  let latest;
  port.onmessage = ({ data }) => {
    for (const rule of themed) rule.media.mediaText = data.dark ? "all" : "not all";
    if (!data.bytes) return;
    latest = data;
    queue = queue.then(async () => {
      if (data !== latest) return; // a newer graph is waiting
      try {
        await netron.open(data.bytes);
        netron.zoomOut();
        mark(data.marks);
        port.postMessage({ drawn: data.ticket });
      } catch (error) {
        port.postMessage({ drawn: data.ticket, error: error.message });
      }
    });
  };
  port.postMessage({ ready: true });
});

async function startNetron(files) {
  // Modules made from blobs cannot import "./x.js", so an import map names them.
  const imports = {};
  for (const name of Object.keys(files).filter((each) => each.endsWith(".js"))) {
    const code = files[name].replace(/(from |import\()'\.\//g, "$1'netron/");
    imports[`netron/${name}`] = URL.createObjectURL(new Blob([code], { type: "text/javascript" }));
  }
  const map = document.createElement("script");
  map.type = "importmap";
  map.textContent = JSON.stringify({ imports });
  document.head.append(map);

  window.exports = {};
  const load = (name) => import(`netron/${name.replace("./", "")}.js`);
  const [base, { View }] = await Promise.all(["base", "view", "browser"].map(load));
  const host = new window.exports.browser.Host();
  Object.assign(host._environment, { serial: true, menu: false });
  // The stock host looks up the country, starts analytics and expires after 180 days.
  for (const name of ["start", "event", "exception", "openURL"]) host[name] = () => {};
  host.view = async (view) => { host._view = view; };
  host.require = load;
  host.asset = async (name) => files[name];
  const view = new View(host);
  const formats = view._modelFactoryService; // only the ONNX reader is packed
  formats._factories = formats._factories.filter((each) => each.module === "./onnx");
  await view.start();
  return {
    open(bytes) {
      const stream = new base.BinaryStream(bytes);
      return view.open(new window.exports.browser.Context(host, "", "model.onnx", null, stream));
    },
    zoomOut() { view._target.zoom = 0.85; },
  };
}

// A marked node gets an outline and a word, so that colour is never the only sign.
function mark(marks) {
  const words = { error: "✗ error", warning: "! warning", note: "◀ look" };
  const found = [];
  for (const [name, severity] of marks) {
    const node = document.getElementById(`node-name-${name}`) ?? document.getElementById(`input-name-${name}`);
    if (!node) continue;
    const { x, y, width, height } = node.getBBox();
    const add = (tag, attributes) => {
      const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
      for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
      element.setAttribute("class", `rel-mark rel-${severity}`);
      return node.appendChild(element);
    };
    add("rect", { x: x - 5, y: y - 5, width: width + 10, height: height + 10, rx: 8 });
    add("text", { x: x + width + 10, y: y + 14 }).textContent = words[severity];
    found.push(node);
  }
  const pane = document.getElementById("target");
  const first = (found[0] ?? document.querySelector(".graph-input, .graph-node"))?.getBoundingClientRect();
  if (!first) return;
  // scrollIntoView would scroll the notebook as well.
  pane.scrollBy({
    left: first.left + first.width / 2 - pane.clientWidth / 2,
    top: found.length ? first.top + first.height / 2 - pane.clientHeight / 2 : first.top - 24,
    behavior: "instant",
  });
}
