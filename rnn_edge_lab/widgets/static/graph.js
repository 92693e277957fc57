// The Netron pane, from the page's side. frame.js is the other end of the port.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fromBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

function unpack(text) {
  const stream = new Blob([fromBase64(text)]).stream();
  return new Response(stream.pipeThrough(new DecompressionStream("gzip"))).json();
}

class Graph {
  #port;
  #side;
  #asked; // the large graph that the user chose to draw anyway
  #ticket = 0;
  #visible = false;
  #frame = element("iframe", { title: "The model's graph in Netron", sandbox: "allow-scripts" });
  #cover = element("div", { className: "rel-cover" });
  root = element("div", { className: "rel-graph" }, this.#cover);

  constructor(bundle) {
    unpack(bundle).then(({ files, page }) => {
      // A notebook reloads the frame whenever it moves the cell.
      this.#frame.addEventListener("load", () => this.#connect(files));
      this.#frame.srcdoc = page;
      this.root.prepend(this.#frame);
    });
    // Netron cannot lay out a graph while it is hidden, as in a closed tab.
    new ResizeObserver(() => {
      const wasVisible = this.#visible;
      this.#visible = this.root.clientWidth > 0;
      if (this.#visible && !wasVisible) this.#draw();
    }).observe(this.root);
    const retheme = () => this.#port?.postMessage({ dark: this.#isDark() });
    this.themeWatcher = new MutationObserver(retheme);
    this.themeWatcher.observe(document.body, { attributes: true });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", retheme);
  }

  show(side) {
    const same = side?.graph === this.#side?.graph && `${side?.marks}` === `${this.#side?.marks}`;
    this.#side = side;
    if (!same) this.#draw();
  }

  #connect(files) {
    const { port1, port2 } = new MessageChannel();
    this.#port = undefined;
    port1.onmessage = ({ data }) => {
      if (data.ready) {
        this.#port = port1;
        this.#draw();
      } else if (data.drawn === this.#ticket) {
        this.#say(data.error && `Netron cannot draw this graph: ${data.error}`);
      }
    };
    this.#frame.contentWindow.postMessage({ files }, "*", [port2]);
  }

  #draw() {
    const side = this.#side;
    const ticket = ++this.#ticket;
    if (!side) return;
    if (side.large && this.#asked !== side.graph) {
      const onclick = () => { this.#asked = side.graph; this.#draw(); };
      const button = element("button", { type: "button", onclick }, "Draw it anyway");
      this.#say(`This graph would take a while to draw. It has ${side.summary}.`, button);
      return;
    }
    this.#say("Drawing…");
    if (!this.#visible) return;
    const bytes = fromBase64(side.graph);
    this.#port?.postMessage({ ticket, bytes, marks: side.marks, dark: this.#isDark() });
  }

  #say(text, ...more) {
    this.#cover.hidden = !text;
    this.#frame.inert = Boolean(text);
    this.#cover.replaceChildren(element("p", { role: "status" }, text ?? ""), ...more);
  }

  // Light text means a dark theme, in JupyterLab and in anyone's docs alike.
  #isDark() {
    return Number(getComputedStyle(this.root).color.match(/[\d.]+/g)?.[1]) > 128;
  }
}
