"use strict";
// Users' text reaches the page only through textContent.

const each = (selector, setUp) => document.querySelectorAll(selector).forEach(setUp);
const dataOf = (element) => JSON.parse(element.querySelector("script").textContent);
const within = (value, count) => Math.max(0, Math.min(count - 1, value));

// A finger does not move over what it is about to touch.
function onPointer(element, listener) {
  for (const type of ["pointermove", "pointerdown"]) {
    element.addEventListener(type, (event) => {
      const box = element.getBoundingClientRect();
      listener(event.clientX - box.left, event.clientY - box.top, box);
    });
  }
}

function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const action = actions[event.key] ?? actions[event.key.toLowerCase()];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  });
}

each(".code button", (button) => button.addEventListener("click", () => {
  // Unlike navigator.clipboard, this also works where the page is served over plain HTTP.
  getSelection().selectAllChildren(button.parentElement.querySelector("pre"));
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => { button.textContent = "Copy"; }, 2000);
}));
