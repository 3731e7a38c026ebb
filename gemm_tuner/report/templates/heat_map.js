each(".heat", (figure) => {
  const { shapes, variants, configs, cells, winners, defaults, unselectable, levels } = dataOf(figure);
  const MOST_LABELLED = 70; // rows; more get their labels once enlarged
  const SNAP_PIXELS = 10; // a mark is wider than its cell
  const part = (selector) => figure.querySelector(selector);
  const bytes = atob(cells);
  const levelAt = (row, column) => bytes.charCodeAt(row * configs.length + column);
  const canvas = Object.assign(part("canvas"), { width: configs.length, height: shapes.length });

  function palette() {
    const colour = (name) => getComputedStyle(figure).getPropertyValue(name);
    const strip = new OffscreenCanvas(256, 1).getContext("2d");
    // The ramp ends at four times the best, as the legend says.
    const ramp = strip.createLinearGradient(levels.fastest, 0, levels.fastest + 2 * levels.per_doubling, 0);
    for (let stop = 0; stop <= 4; stop++) ramp.addColorStop(stop / 4, colour(`--heat-${stop}`));
    for (const [style, from] of [[colour("--card"), 0], [colour("--bad"), levels.failed], [ramp, levels.fastest]]) {
      strip.fillStyle = style;
      strip.fillRect(from, 0, 256, 1);
    }
    return new Uint32Array(strip.getImageData(0, 0, 256, 1).data.buffer);
  }

  function paint() {
    const colours = palette();
    const image = new ImageData(configs.length, shapes.length);
    const pixels = new Uint32Array(image.data.buffer);
    for (let i = 0; i < pixels.length; i++) pixels[i] = colours[bytes.charCodeAt(i)];
    // The stripes behind the canvas show through these cells.
    variants.forEach((variant, row) => {
      for (const column of unselectable[variant]) image.data[4 * (row * configs.length + column) + 3] = 150;
    });
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  function reading(row, column) {
    const level = levelAt(row, column);
    const ratio = 2 ** ((level - levels.fastest) / levels.per_doubling);
    return [
      `${shapes[row]} ${variants[row]}`.trim(),
      configs[column],
      level === levels.failed ? "failed" : level < levels.fastest ? "not measured"
        : `${level === levels.slowest ? "over " : ""}${ratio.toFixed(2)}× the best time`,
      column === winners[row] && "the winner",
      column === defaults[row] && "ACL's choice",
      unselectable[variants[row]].includes(column) && "no file can select it",
    ].filter(Boolean).join(" · ");
  }

  const cursor = part(".cursor");
  let [row, column] = [0, Math.max(winners[0], 0)];
  function pick(toRow, toColumn) {
    [row, column] = [within(toRow, shapes.length), within(toColumn, configs.length)];
    cursor.hidden = false;
    cursor.style.top = `${100 * row / shapes.length}%`;
    cursor.style.left = `${100 * column / configs.length}%`;
    part("output").textContent = reading(row, column);
  }

  function go(toRow, toColumn) {
    pick(toRow, toColumn);
    cursor.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  onPointer(part(".cells"), (left, top, { width, height }) => {
    const at = within(Math.floor(top / height * shapes.length), shapes.length);
    const x = left / width * configs.length;
    const under = within(Math.floor(x), configs.length);
    const isNear = (mark) => mark >= 0 && Math.abs(mark + 0.5 - x) * width / configs.length < SNAP_PIXELS;
    pick(at, levelAt(at, under) ? under : [winners[at], defaults[at]].find(isNear) ?? under);
  });
  const step = (down, right) => () => (cursor.hidden ? go(row, column) : go(row + down, column + right));
  const toMark = (marks) => () => go(row, marks[row] < 0 ? column : marks[row]);
  onKeys(part(".scroll"), {
    ArrowUp: step(-1, 0), ArrowDown: step(1, 0), ArrowLeft: step(0, -1), ArrowRight: step(0, 1),
    PageUp: step(-20, 0), PageDown: step(20, 0), Home: step(0, -Infinity), End: step(0, Infinity),
    w: toMark(winners), a: toMark(defaults),
  });

  function resize() {
    const isLarge = figure.classList.toggle("large", part("input").checked);
    figure.classList.toggle("labelled", isLarge || shapes.length <= MOST_LABELLED);
  }

  // A mark is a line of no length, whose cap keeps its size however the map is stretched.
  part("svg").setAttribute("viewBox", `-.5 -.5 ${configs.length} ${shapes.length}`);
  for (const path of figure.querySelectorAll("path")) {
    const marks = path.matches(".winner") ? winners : defaults;
    path.setAttribute("d", marks.map((x, y) => (x < 0 ? "" : `M${x} ${y}h.001`)).join(""));
  }
  part(".labels").textContent = shapes.join("\n");
  figure.style.cssText = `--rows: ${shapes.length}; --columns: ${configs.length}`;
  part("input").addEventListener("change", () => {
    resize();
    if (!cursor.hidden) go(row, column);
  });
  addEventListener("pageshow", resize);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
  resize();
  paint();
});
