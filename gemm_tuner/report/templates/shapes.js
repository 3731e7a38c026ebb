each(".shapes", (card) => {
  const [input, count, showAll] = card.querySelector(".tools").children;
  const body = card.querySelector("tbody");
  const headers = [...card.querySelectorAll("th")];
  const rows = [...body.rows];
  // Laying out thousands of rows takes seconds, so the page came with only the first ones shown.
  let limit = rows.filter((row) => !row.hidden).length;

  // Sizes may be typed as 784x512, 784×512 or 784, 512.
  const plain = (text) => text.toLowerCase().replace(/(\d)\s*[x×*,]\s*(?=\d|$)/g, "$1,");
  let texts;
  function textOf({ cells }) {
    const shape = [...cells].slice(0, 4).map((cell) => cell.textContent).join();
    const words = [...cells].filter((_, at) => headers[at].matches(".text"));
    return plain([shape, ...words.map((cell) => cell.textContent)].join(" | "));
  }

  function matching(words, isWhole) {
    const tests = words.map((word) => {
      if (!/^\d[\d,]*$/.test(word)) return (text) => text.includes(word);
      const numbers = new RegExp(`(^|\\D)${word}${isWhole && !word.endsWith(",") ? "(?!\\d)" : ""}`);
      return (text) => numbers.test(text);
    });
    texts ??= new Map(rows.map((row) => [row, textOf(row)]));
    return [...body.rows].filter((row) => tests.every((test) => test(texts.get(row))));
  }

  function show() {
    const words = plain(input.value).split(/\s+/).filter(Boolean);
    let found = words.length ? matching(words, true) : [...body.rows];
    if (!found.length) found = matching(words, false); // the last number may be half typed
    const shown = new Set(found.slice(0, limit));
    for (const row of rows) row.toggleAttribute("hidden", !shown.has(row));
    const [some, many, all] = [shown.size, found.length, rows.length].map((n) => n.toLocaleString("en"));
    count.textContent = `${words.length ? `${many} of ` : ""}${all} layer${all === "1" ? "" : "s"}`
      + (some === many ? "" : `, the first ${some} shown`);
    showAll.hidden = some === many;
  }

  function showFromTop() {
    show();
    card.querySelector(".scroll").scrollTop = 0;
  }

  headers.forEach((header, column) => header.addEventListener("click", () => {
    const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const number = (text) => (text === "none" ? 1 : parseFloat(text.replaceAll(",", "")));
    const isText = header.matches(".text");
    const compare = isText ? new Intl.Collator("en", { numeric: true }).compare : (a, b) => a - b;
    const keyed = rows.map((row) => {
      const text = row.cells[column].textContent;
      return { row, isBlank: !text, key: isText ? text : number(text) };
    });
    keyed.sort((a, b) => a.isBlank - b.isBlank || direction * compare(a.key, b.key));
    body.replaceChildren(); // moving rows one at a time would restyle the table for each
    body.append(...keyed.map(({ row }) => row));
    showFromTop();
  }));
  showAll.addEventListener("click", () => {
    limit = Infinity;
    show();
    card.querySelector(".scroll").focus({ preventScroll: true });
  });
  input.addEventListener("input", showFromTop);
  addEventListener("pageshow", show); // after Back, the browser has just refilled the filter
});
