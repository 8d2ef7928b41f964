// Applies a filter as it is chosen, and keeps the overviews fresh.
"use strict";

const REFRESH_MS = 30000;

document.addEventListener("change", ({ target }) => {
  const typingTheYear = target.type === "date" && target.value && target.value < "2000";
  if (target.form?.matches("[data-instant]") && !typingTheYear) target.form.submit();
});

document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
});

// On a finding's own page, the heading and the advice follow the decision too.
document.addEventListener("reviewed", ({ target }) => {
  if (target.closest("[data-reload-on-review]")) location.reload();
});

// An overview that could not be renewed says so, since old good news is no news.
async function refresh() {
  if (document.hidden || document.querySelector("details[open]")) return;
  const main = document.querySelector("main");
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_MS / 2) });
    if (reply.status === 401) location.reload();
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.title = fresh.title;
    main.replaceWith(fresh.querySelector("main"));
  } catch {
    const textContent = "The farm does not answer, so this may be out of date.";
    main.querySelector(".banner.stale")?.remove();
    main.prepend(Object.assign(document.createElement("p"), { className: "banner stale", textContent }));
  }
}

if (document.querySelector("[data-refresh]")) {
  setInterval(refresh, REFRESH_MS);
  document.addEventListener("visibilitychange", refresh);
}
