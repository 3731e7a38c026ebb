each(".chart", (card) => {
  const plot = card.querySelector(".plot");
  const share = (length) => length.baseVal.valueInSpecifiedUnits / 100;
  const marks = [...plot.querySelectorAll("circle")]
    .map((circle) => ({ circle, x: share(circle.cx), y: share(circle.cy) }))
    .sort((a, b) => a.x - b.x);
  const isCurve = plot.querySelector(".area") !== null;
  let picked = -1;

  function pick(at) {
    marks[picked]?.circle.classList.remove("picked");
    picked = within(at, marks.length);
    marks[picked].circle.classList.add("picked");
    card.querySelector("output").textContent = marks[picked].circle.dataset.detail;
  }

  onPointer(plot, (left, top, { width, height }) => {
    const distances = marks.map(({ x, y }) => Math.hypot(x * width - left, isCurve ? 0 : y * height - top));
    pick(distances.indexOf(Math.min(...distances)));
  });
  onKeys(plot, {
    ArrowLeft: () => pick(picked - 1),
    ArrowRight: () => pick(picked + 1),
    ArrowUp: () => pick(picked - 10),
    ArrowDown: () => pick(picked + 10),
    Home: () => pick(0),
    End: () => pick(Infinity),
  });
});
