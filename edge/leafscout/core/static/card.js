// Shows times in the reader's zone, and sends the decisions that are made on a finding's card.
"use strict";

customElements.define(
  "local-time",
  class extends HTMLElement {
    connectedCallback() {
      const time = new Date(this.getAttribute("datetime"));
      if (!isNaN(time)) this.textContent = time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    }
  },
);

document.addEventListener("change", ({ target }) => {
  if (!target.matches(".finding select[name=label]")) return;
  const { typed } = target.form.elements;
  typed.hidden = typed.disabled = !("typed" in target.selectedOptions[0].dataset);
  typed.focus();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches(".finding .summary > img")) target.parentElement.classList.toggle("enlarged");
  for (const fold of target.closest(".finding summary")?.closest(".folds").children ?? []) {
    if (!fold.contains(target)) fold.open = false;
  }
});

// The answer goes to the card that was pressed, whatever the reader has turned to since.
document.addEventListener("submit", async (event) => {
  const card = event.target.closest("[data-review]");
  if (!card) return;
  event.preventDefault();
  if (card.hasAttribute("aria-busy")) return;
  const { value, dataset } = event.submitter;
  const form = new FormData(event.target);
  const body = new URLSearchParams({ decision: value });
  if (form.has("label")) body.set("label", form.get("typed") ?? form.get("label"));
  if (dataset.label) body.set("label", dataset.label);
  if (dataset.days) body.set("until", new Date(Date.now() + dataset.days * 86400e3).toISOString());

  const note = card.querySelector(".note");
  Object.assign(note, { className: "note quiet", textContent: "Saving…" });
  card.setAttribute("aria-busy", "true");
  try {
    const reply = await fetch(card.dataset.review, { method: "POST", body, signal: AbortSignal.timeout(60000) });
    if (reply.status === 401) location.reload();
    if (!reply.ok) throw new Error(`Not saved: ${(await reply.json()).error}`);
    const answer = Object.assign(document.createElement("template"), { innerHTML: await reply.text() });
    const next = answer.content.querySelector(".finding");
    card.replaceWith(next);
    next.dispatchEvent(new Event("reviewed", { bubbles: true }));
  } catch (error) {
    const textContent = error.name === "Error" ? error.message : "There was no answer, so this may not be saved.";
    Object.assign(note, { className: "note bad", textContent });
    card.removeAttribute("aria-busy");
  }
});
