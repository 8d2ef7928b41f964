// A filter applies as soon as it is chosen, and patches can be cleared only once some are ticked.
"use strict";

for (const filters of document.querySelectorAll(".filters")) filters.onchange = () => filters.submit();

const suspects = document.querySelector("#suspects:has(input)");
if (suspects) {
  const ticks = [...suspects.querySelectorAll("input")];
  const [clear, tickAll] = suspects.querySelectorAll("button");
  suspects.onchange = () => {
    clear.disabled = !ticks.some((tick) => tick.checked);
    tickAll.textContent = ticks.every((tick) => tick.checked) ? "Untick all" : "Tick all";
  };
  tickAll.onclick = () => {
    const checked = !ticks.every((tick) => tick.checked);
    for (const tick of ticks) tick.checked = checked;
    suspects.onchange();
  };
}

/** While a lesson is being learned, renew the list alone: the patches above it may be half ticked. */
async function followLessons() {
  while (document.querySelector("[data-again]")) {
    await new Promise((resume) => setTimeout(resume, 1500));
    const reply = await fetch(location.href).catch(() => null);
    if (!reply?.ok) continue;
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.getElementById("lessons").replaceWith(page.getElementById("lessons"));
  }
}
followLessons();
