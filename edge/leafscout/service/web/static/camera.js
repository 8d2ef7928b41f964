// Names and labels reach the page only as text nodes, never as markup. The one piece of HTML, the latest
// findings, comes from a template that escapes them.

const FRAME_EVERY_MS = 200;
const STATE_EVERY_MS = 1500;
const PATIENCE_MS = 10000;
const AGE_UNITS = [[86400, "days"], [3600, "hours"], [60, "minutes"], [1, "seconds"]];
const REASONS = {
  dark: "Too dark",
  overexposed: "Too bright",
  no_colour: "No colour",
  blurred: "Blurred",
  too_far: "Too far away",
  no_plant: "No plant",
  not_a_leaf: "Not a leaf",
};

let state, camera, verdict;
let answeredAt = 0;
let seen = 0;
let sharpest = 0;
let sharpness = 0;
const drawn = new Map();

const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const nameOf = (label) => state.names[label] ?? label;
const title = (found) => `${nameOf(found.label)}${found.identified ? "" : "?"} ${percent(found.confidence)}`;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function light(id, tone, text) {
  Object.assign($(id), { className: `lamp ${tone}`, textContent: text });
}

/** Rebuild an element only when its data changes, so that it keeps its focus and scroll position. */
function fill(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) $(id).replaceChildren(...build());
  drawn.set(id, key);
}

async function ask(url, options) {
  const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (reply.status === 401) location.reload();
  if (!reply.ok) throw new Error((await reply.json()).error);
  return reply.status === 204 ? null : reply.json();
}

/** Ask again only after the answer, and not at all while the page is hidden. */
async function poll(everyMs, request, show) {
  for (;;) {
    if (!document.hidden) show(await request().catch(() => undefined));
    await new Promise((resume) => setTimeout(resume, everyMs));
  }
}

function outline([x0, y0, x1, y1], { width, height }, className, ...children) {
  const element = make("div", { className }, ...children);
  const shares = { left: x0 / width, top: y0 / height, width: (x1 - x0) / width, height: (y1 - y0) / height };
  for (const [side, share] of Object.entries(shares)) element.style[side] = `${100 * share}%`;
  element.classList.toggle("right", x0 > 0.6 * width);
  element.classList.toggle("top", y0 < 0.08 * height);
  return element;
}

async function nextView() {
  const asked = camera;
  const view = asked && (await ask(`view?${new URLSearchParams({ camera: asked, seen })}`));
  if (!view) return null;
  await make("img", { src: view.picture }).decode();
  return asked === camera ? view : null;
}

function showView(view) {
  if (!view) return;
  const { result, patches } = view;
  seen = view.serial;
  $("picture").src = view.picture;
  $("frame").style.setProperty("--aspect", result.width / result.height);
  $("frame").hidden = false;
  $("patches").replaceChildren(...patches.map((patch) => outline(patch, result, "")));
  $("boxes").replaceChildren(
    ...result.detections.map((found) =>
      outline(found.box, result, found.identified ? "" : "guess", make("span", {}, title(found))),
    ),
  );
  $("examined").textContent = `Patches examined: ${patches.length}`;
  const count = result.detections.length;
  const verdicts = {
    diseased: ["bad", count === 1 ? "1 diseased leaf" : `${count} diseased leaves`],
    healthy: ["good", "Healthy"],
    uncertain: ["warn", "Uncertain"],
    no_leaf: ["warn", `Nothing to judge: ${(REASONS[result.reason] ?? "no leaf").toLowerCase()}`],
  };
  verdict = verdicts[result.verdict];
  const { fault } = view.exposure;
  showFocus(view.focus, fault);
  showExposure(view.exposure);
  showLeafSize(result, state.stats.cameras[camera]?.range_px, fault || view.focus.blurred);
  showNotice();
}

/** In bad light, neither focus nor leaf size can be read, and a reading would send the user the wrong way. */
function showFocus(focus, badLight) {
  let [tone, text] = focus.blurred ? ["bad", "Blurred"] : ["good", "Sharp"];
  if (badLight) [tone, text] = ["quiet", "Cannot tell"];
  sharpness = badLight ? 0 : focus.sharpness;
  sharpest = Math.max(sharpest, sharpness);
  light("focus", tone, text);
  $("focus-bar").className = tone;
  showFocusShare();
}

function showFocusShare() {
  const share = percent(sharpest && sharpness / sharpest);
  $("focus-bar").style.width = share;
  $("focus-share").textContent = `${share} of the best so far.`;
}

function showExposure({ histogram, fault }) {
  const tallest = Math.max(...histogram);
  const bars = histogram.map((share) => {
    const bar = make("div");
    bar.style.height = percent(share / tallest);
    return bar;
  });
  $("histogram").replaceChildren(...bars);
  const black = sum(histogram.slice(0, 2));
  const white = histogram.at(-1);
  $("clipped").textContent = `${percent(black)} black, ${percent(white)} clipped`;
  if (fault) light("exposure", "bad", REASONS[fault]);
  else if (white > 0.2) light("exposure", "warn", "Bright");
  else if (sum(histogram.slice(0, 6)) > 0.8) light("exposure", "warn", "Dim");
  else light("exposure", "good", "Good");
}

/** The gauge ends at three times the working range, which its mark shows. */
function showLeafSize({ leaf_px, reason }, range, unclear) {
  if (unclear) leaf_px = 0;
  const tooFar = reason === "too_far" || leaf_px < range;
  let [tone, text] = tooFar ? ["bad", "Too far away"] : ["good", "In range"];
  if (!leaf_px) [tone, text] = ["quiet", unclear ? "Cannot tell" : "No leaves"];
  else if (!tooFar && leaf_px < 1.25 * range) [tone, text] = ["warn", "At the limit"];
  light("leaf-size", tone, text);
  $("leaf-bar").className = tone;
  $("leaf-bar").style.width = percent(Math.min(leaf_px / (3 * range), 1));
  const needed = `Disease shows from ${range} px.`;
  $("leaf-px").textContent = leaf_px ? `Leaves are about ${leaf_px} px wide. ${needed}` : needed;
}

function showNotice() {
  const { status, problem, paused } = state.stats.cameras[camera] ?? {};
  let notice = seen ? "" : "Waiting for a frame";
  if (state.finished) notice = camera in state.age_s ? "" : "The source had no picture";
  else if (paused) notice = "The camera is paused";
  else if (status === "offline") notice = `The camera is offline${problem ? `: ${problem}` : ""}`;
  Object.assign($("notice"), { textContent: notice, hidden: !notice });
  showVerdict(Boolean(notice) || state.finished || !$("lost").hidden);
}

/** A verdict always has its age, and is not green once the camera or the device has fallen silent. */
function showVerdict(stale) {
  if (!verdict) return;
  const [tone] = verdict;
  light("verdict", ...(stale && tone !== "bad" ? ["warn", "Not seen now"] : verdict));
  const age = ago((state.age_s[camera] ?? 0) + (performance.now() - answeredAt) / 1000);
  $("age").textContent = stale && tone !== "bad" ? `last picture ${age}` : age;
}

function ago(seconds) {
  const [size, unit] = AGE_UNITS.find(([size]) => seconds >= Math.max(2 * size, 4)) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}

function showState(latest) {
  $("lost").hidden = Boolean(latest);
  if (!latest) return showVerdict(true);
  state = latest;
  answeredAt = performance.now();
  if (!state.cameras.includes(camera)) camera = state.cameras[0];
  fill("cameras", [state.cameras, camera], () => (state.cameras.length > 1 ? state.cameras.map(cameraButton) : []));
  fill("latest", state.latest, () => [make("template", { innerHTML: state.latest }).content]);
  $("finished").hidden = !state.finished;
  $("teach").search = new URLSearchParams({ camera });
  const rows = health();
  fill("health", rows, () =>
    rows.flatMap(([name, className, text]) => [make("dt", {}, name), make("dd", { className }, text)]),
  );
  showNotice();
}

function cameraButton(name) {
  const onclick = () => {
    camera = name;
    seen = sharpest = 0;
    verdict = undefined;
    $("age").textContent = "";
    $("frame").hidden = true;
    for (const id of ["verdict", "focus", "exposure", "leaf-size"]) light(id, "", "");
    showState(state);
  };
  const button = make("button", { onclick }, name);
  button.setAttribute("aria-pressed", name === camera);
  return button;
}

function health() {
  const { stats, broker } = state;
  const tones = { online: "good", blind: "warn", offline: "bad" };
  const cameras = Object.entries(stats.cameras).map(([name, { status, problem, paused, fps, unread }]) => {
    if (state.finished) return [name, "lamp quiet", "ended"];
    const detail = paused ? "paused" : (REASONS[problem] ?? problem ?? `${fps.toFixed(1)} frames a second`);
    return [name, `lamp ${tones[status]}`, `${status} · ${detail}${unread ? ` · ${unread} leaves not read` : ""}`];
  });
  let link = ["lamp good", `connected · ${broker.address}`];
  if (!broker.address) link = ["lamp quiet", "none: messages are printed"];
  else if (broker.problem) link = ["lamp bad", broker.problem];
  const { depth, dropped } = stats.outbox;
  return [
    ...cameras,
    ...(stats.shared_id ? [["Device id", "lamp bad", "another leafscout has it too: give each its own"]] : []),
    ["Broker", ...link],
    ["Outbox", dropped ? "bad" : "", `${depth} waiting${dropped ? `, ${dropped} lost` : ""}`],
    ["Engine", "", Object.values(stats.engine).filter(Boolean).join(" · ")],
    ...(stats.reload_problem ? [["Reload", "bad", stats.reload_problem]] : []),
    ...(stats.temperature_c === null ? [] : [["Board", "", `${Math.round(stats.temperature_c)} °C`]]),
    ...(stats.clock_trusted ? [] : [["Clock", "warn", "not synchronised"]]),
  ];
}

$("show-patches").onchange = (event) => ($("patches").hidden = !event.target.checked);
$("focus-reset").onclick = () => {
  sharpest = sharpness;
  showFocusShare();
};

poll(STATE_EVERY_MS, () => ask("state"), showState);
poll(FRAME_EVERY_MS, nextView, showView);
