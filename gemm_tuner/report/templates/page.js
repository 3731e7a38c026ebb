"use strict";
// Users' text reaches the page only through textContent.

function sortable(table) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const direction = header.ariaSort === "ascending" ? -1 : 1;
    for (const other of headers) other.ariaSort = null;
    header.ariaSort = direction > 0 ? "ascending" : "descending";
    const isText = header.classList.contains("text");
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const body = table.tBodies[0];
    const rows = [...body.rows].map((row) => {
      const cell = row.cells[column];
      return { row, key: cell.dataset.key ?? cell.textContent };
    });
    rows.sort((a, b) => (a.key === "") - (b.key === "") || direction * compare(a.key, b.key));
    body.replaceChildren(); // moving rows one at a time would restyle the table for each
    body.append(...rows.map(({ row }) => row));
  }));
}

function filterable(input) {
  const rows = [...input.parentElement.querySelector("tbody").rows];
  const texts = rows.map((row) => [...row.cells].map((c) => c.textContent).join(" ").toLowerCase());
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => { row.hidden = !words.every((word) => texts[i].includes(word)); });
  });
}

function heatMap(figure) {
  const { shapes, configs, cells, levels } = JSON.parse(figure.querySelector("script").textContent);
  const bytes = atob(cells);
  const canvas = figure.querySelector("canvas");
  const ratio = (level) => 2 ** ((level - levels.fastest) / levels.per_doubling);

  function palette() {
    const colour = (name) => getComputedStyle(figure).getPropertyValue(name);
    const strip = new OffscreenCanvas(256, 1).getContext("2d");
    // The ramp ends at four times the best, as the legend says.
    const ramp = strip.createLinearGradient(levels.fastest, 0, levels.fastest + 2 * levels.per_doubling, 0);
    for (let stop = 0; stop <= 4; stop++) ramp.addColorStop(stop / 4, colour(`--heat-${stop}`));
    strip.fillStyle = ramp;
    strip.fillRect(levels.fastest, 0, 256, 1);
    strip.fillStyle = colour("--bad");
    strip.fillRect(levels.failed, 0, 1, 1);
    return new Uint32Array(strip.getImageData(0, 0, 256, 1).data.buffer);
  }

  function paint() {
    const colours = palette();
    const image = new ImageData(configs.length, shapes.length);
    const pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < pixels.length; i++) pixels[i] = colours[bytes.charCodeAt(i)];
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  canvas.addEventListener("pointermove", (event) => {
    const box = canvas.getBoundingClientRect();
    const index = (share, list) => Math.max(0, Math.min(list.length - 1, Math.floor(share * list.length)));
    const row = index((event.clientY - box.top) / box.height, shapes);
    const column = index((event.clientX - box.left) / box.width, configs);
    const level = bytes.charCodeAt(row * configs.length + column);
    const verdict = level === levels.failed ? "failed" : level < levels.fastest ? "not measured"
      : `${level === levels.slowest ? "over " : ""}${ratio(level).toFixed(2)}× the best time`;
    figure.querySelector("output").textContent = `${shapes[row]} · ${configs[column]} · ${verdict}`;
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
  paint();
}

// A tree may have 100,000 nodes, so a branch's children are made when it opens.
function tree(box) {
  const { nodes, open } = JSON.parse(box.querySelector("script").textContent);
  const element = (tag, textContent, className = "") =>
    Object.assign(document.createElement(tag), { textContent, className });
  const layers = (count) => element("small", count ? `(${count})` : "");

  function side(condition, id) {
    const node = nodes[id];
    if (!node.sides) {
      const line = element("div", condition && `${condition} → `);
      const answer = element("span", node.config ?? "left to ACL", node.config ? "leaf" : "leaf default");
      line.append(answer, layers(node.shapes));
      return line;
    }
    const branch = element("details", "");
    const often = element("span", node.config ? ` → often ${node.config}` : "", "often");
    branch.appendChild(element("summary", condition)).append(often, layers(node.shapes));
    const grow = () => branch.append(...node.sides.map((child) => side(...child)));
    if (open.includes(id)) {
      grow();
      branch.open = true;
    } else {
      branch.addEventListener("toggle", grow, { once: true });
    }
    return branch;
  }

  box.append(...(nodes[0].sides ?? [["", 0]]).map((child) => side(...child)));
}

document.querySelectorAll("table.sortable").forEach(sortable);
document.querySelectorAll("input[type=search]").forEach(filterable);
document.querySelectorAll(".heat").forEach(heatMap);
document.querySelectorAll(".tree").forEach(tree);
