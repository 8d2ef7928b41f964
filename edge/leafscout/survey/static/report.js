// Hides the diseases that are unticked, and unfolds the lists of names for printing.
for (const tick of document.querySelectorAll("#counts input")) {
  tick.addEventListener("change", () => {
    for (const marks of document.querySelectorAll(`svg .${tick.value}`)) marks.classList.toggle("hidden", !tick.checked);
  });
}

addEventListener("beforeprint", () => {
  for (const names of document.querySelectorAll("details.names")) names.open = true;
});
