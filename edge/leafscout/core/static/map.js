// Pans and zooms each map, and keeps its scale true.
"use strict";

for (const map of document.querySelectorAll(".map")) {
  const frame = map.querySelector("svg");
  const world = map.querySelector(".world");
  // The world is `times` as wide as the frame, and its corner is at x, y in shares of the frame.
  let view = { times: 1, x: 0, y: 0 };

  const show = (times, x, y) => {
    const within = (at) => Math.min(0, Math.max(1 - times, at));
    view = { times, x: within(x), y: within(y) };
    for (const [name, share] of Object.entries({ x: view.x, y: view.y, width: times, height: times })) {
      world.setAttribute(name, `${100 * share}%`);
    }
    map.classList.toggle("zoomed", times > 1);
    map.classList.toggle("close", times >= 4);
    const across = map.dataset.widthM / times;
    const power = 10 ** Math.floor(Math.log10(across / 4));
    const metres = power * ([5, 2].find((step) => step * power <= across / 4) ?? 1);
    map.querySelector(".scale rect").setAttribute("width", `${(100 * metres) / across}%`);
    map.querySelector(".scale text").textContent = `${Number(metres.toPrecision(1))} m`;
  };
  const zoom = (by, { x, y } = { x: 0.5, y: 0.5 }) => {
    const times = Math.max(1, Math.min(view.times * by, 256));
    show(times, x + ((view.x - x) * times) / view.times, y + ((view.y - y) * times) / view.times);
  };
  const under = (event) => {
    const box = frame.getBoundingClientRect();
    return { x: (event.clientX - box.left) / box.width, y: (event.clientY - box.top) / box.height };
  };

  let held = null;
  frame.addEventListener("pointerdown", (event) => (held = under(event)));
  frame.addEventListener("pointermove", (event) => {
    if (!event.buttons || !event.isPrimary || !held) return;
    const now = under(event);
    show(view.times, view.x + now.x - held.x, view.y + now.y - held.y);
    held = now;
  });
  frame.addEventListener("dblclick", (event) => zoom(2, under(event)));
  for (const button of map.querySelectorAll("button")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
  }
  addEventListener("hashchange", () => map.querySelector(":target") && zoom(0));
  map.querySelector(".zoom").hidden = false;
}
