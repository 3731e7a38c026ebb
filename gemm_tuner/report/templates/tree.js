// A tree may have 100,000 nodes, so a branch's children are made when it opens.
each(".tree", (box) => {
  const { nodes, open } = dataOf(box);
  const element = (tag, textContent, className = "") =>
    Object.assign(document.createElement(tag), { textContent, className });
  const layers = (count) => element("small", count ? `(${count})` : "");

  function side(condition, id) {
    const node = nodes[id];
    if (!node.sides) {
      const line = element("div", `${condition} → `);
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

  box.append(...nodes[0].sides.map((child) => side(...child)));
});
