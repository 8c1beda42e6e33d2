// Text from users reaches the page through textContent only.

const POLL_MS = 400;
const REFRESH_MS = 2000; // Voids and ring-down frequencies change no seq.
const PLOT_OPTIONS = { displayModeBar: false, scrollZoom: true };

const byId = (id) => document.getElementById(id);
const view = {
  pages: [], // The newest seq of each older page that was opened.
  chosen: null, // The seq that the user clicked, or null to follow the latest.
  page: null,
  impact: null,
  lastSeq: null,
  refreshedAt: 0,
};
const lastAnswers = {};

function element(tag, content, className) {
  const made = document.createElement(tag);
  made.append(...[content ?? ""].flat());
  if (className) made.className = className;
  return made;
}

function show(id, text, className) {
  byId(id).textContent = text || "";
  byId(id).hidden = !text;
  if (className) byId(id).className = className;
}

const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
const withUnit = (value, digits, unit) => (value == null ? "–" : `${value.toFixed(digits)} ${unit}`);
const numberCell = (value, digits) => element("td", fixed(value, digits), "number");
const clock = (time) => time.slice(0, 19).replace("T", " ");

// Calls `draw` unless the answer is the same as the last, or a later request has overtaken it.
async function load(name, url, draw) {
  const request = (lastAnswers[name] = { text: lastAnswers[name]?.text });
  const response = await fetch(url);
  const text = await response.text();
  if (!response.ok || lastAnswers[name] !== request || text === request.text) return;
  request.text = text;
  draw(JSON.parse(text));
}

function drawState({ rig, sensors, health, specimen }) {
  document.title = `${rig} · impactd`;
  document.body.classList.toggle("gone", !health);
  show("rig", rig);
  show("state", health?.state ?? "daemon gone", `pill ${health?.state ?? "gone"}`);
  show("role", { disarmed: "disarmed", calibration: "calibrating" }[health?.role]);
  byId("specimen").textContent = health?.specimen ? `Specimen ${specimen}` : "";
  const gone = "The daemon is not answering. What you see is stored history.";
  show("banner", health ? health.problems.join("\n") : gone);
  if (!health) {
    for (const pill of byId("sensors").querySelectorAll(".pill")) {
      Object.assign(pill, { textContent: "unknown", className: "pill unlocated" });
    }
    return;
  }
  const model = health.model ? `model ${health.model.slice(0, 8)}` : "no model";
  show("stream", `${health.sample_rate_hz / 1000} kHz · ${model}`);
  byId("counts").textContent = `${health.gaps} gaps · ${health.signal.rejected} glitches rejected`;
  byId("sensors").tBodies[0].replaceChildren(...sensors.map((sensor) => sensorRow(sensor, health)));
}

function sensorRow({ name, kind, in_mm }, { links, signal }) {
  const { noise, invalid_share } = signal.sensors[name] ?? {};
  const link = links.find((link) => link.name === name) ?? (links.length === 1 ? links[0] : null);
  let state = "ok";
  if (signal.recalibrate?.sensor === name) state = "recalibrate";
  if (invalid_share > 0.05) state = "invalid";
  if (link && link.state !== "up") state = link.state;
  const noiseText = in_mm ? withUnit(noise && noise * 1000, 1, "µm") : noise?.toPrecision(2);
  return element("tr", [
    element("td", name),
    element("td", kind),
    element("td", noiseText, "number"),
    element("td", withUnit(invalid_share && invalid_share * 100, 1, "%"), "number"),
    element("td", element("span", state, `pill ${state === "ok" ? "ok" : "degraded"}`)),
  ]);
}

function drawPage(page) {
  view.page = page;
  const { rows, older, problem } = page;
  byId("events").tBodies[0].replaceChildren(...rows.map(eventRow));
  const range = rows.length ? `#${rows.at(-1).seq} to #${rows[0].seq}, as on the map` : "none yet";
  byId("page-range").textContent = problem ?? range;
  byId("older").disabled = older === null;
  byId("newer").disabled = view.pages.length === 0;
  drawFilter(page.specimens);
  drawSelection();
}

function eventRow(row) {
  const made = element("tr", [
    numberCell(row.seq, 0),
    element("td", clock(row.time)),
    element("td", row.specimen),
    element("td", element("span", row.status, `pill ${row.status}`)),
    numberCell(row.x_mm, 1),
    numberCell(row.y_mm, 1),
    numberCell(row.region95?.semi_major_mm, 1),
    numberCell(row.peak_force_N, 0),
    numberCell(row.energy_J, 2),
    numberCell(row.frequency_hz, 1),
    element("td", row.action),
    element("td", row.notes.join(", ")),
  ]);
  made.dataset.seq = row.seq;
  made.tabIndex = 0;
  made.onclick = () => choose(row.seq);
  made.onkeydown = (event) => event.key === "Enter" && choose(row.seq);
  return made;
}

function drawFilter(specimens) {
  const select = byId("filter");
  if (select.dataset.shown === JSON.stringify(specimens)) return; // Redrawing would close it.
  select.dataset.shown = JSON.stringify(specimens);
  const option = (label, query) => new Option(label, new URLSearchParams(query));
  const options = [option("All specimens", {})];
  let lastCampaign = null;
  for (const [campaign, specimen] of specimens) {
    if (campaign !== lastCampaign) options.push(option(`Campaign ${campaign}`, { campaign }));
    lastCampaign = campaign;
    options.push(option(`\u2003${specimen}`, campaign ? { campaign, specimen } : { specimen }));
  }
  const chosen = select.value;
  select.replaceChildren(...options);
  select.value = chosen;
}

const shownSeq = () => view.chosen ?? view.page?.rows[0]?.seq;

function drawSelection() {
  const seq = shownSeq();
  for (const row of byId("events").tBodies[0].rows) {
    row.ariaSelected = String(Number(row.dataset.seq) === seq);
  }
  const { data, layout } = view.page.map;
  const rows = view.page.rows.filter((row) => row.seq === seq);
  const ring = {
    x: rows.map((row) => row.x_mm),
    y: rows.map((row) => row.y_mm),
    mode: "markers",
    marker: { symbol: "circle-open", size: 22, color: "#1c2733", line: { width: 1.5 } },
    hoverinfo: "skip",
    showlegend: false,
  };
  const map = byId("map");
  // Keep the user's zoom.
  const { xaxis, yaxis } = map.layout ?? layout;
  const isFirst = !map.layout;
  Plotly.react(map, [...data, ring], { ...layout, xaxis, yaxis, dragmode: "pan" }, PLOT_OPTIONS);
  if (isFirst) {
    map.on("plotly_click", ({ points: [point] }) => point.customdata && choose(point.customdata));
  }
  byId("follow").hidden = view.chosen === null;
}

function drawImpact({ impact, notes, signals, force }) {
  view.impact = impact;
  const simulated = impact.truth ? " · simulated" : "";
  show("detail-title", `Impact #${impact.seq}`);
  show("detail-status", impact.status, `pill ${impact.status}`);
  show("detail-time", `${clock(impact.time)} UTC${simulated}`);
  show("detail-notes", notes.join("; ").replace(/^./, (first) => first.toUpperCase()));
  byId("facts").replaceChildren(...facts(impact));
  const lost = "The size limit has removed this waveform.";
  plot("signals", signals, lost);
  plot("force", force, signals ? "The model gives no force for this impact." : lost);
}

function facts(impact) {
  const { region95: region, verdict } = impact;
  const fact = (name, value, detail) =>
    element("div", [element("dt", name), element("dd", value), element("dd", detail)]);
  const interval = (key, digits) => {
    const limits = impact.intervals95?.[key];
    return limits && `95 %: ${fixed(limits[0], digits)} to ${fixed(limits[1], digits)}`;
  };
  const likely = Object.entries(verdict?.probabilities ?? {})
    .filter(([, probability]) => probability >= 0.01)
    .sort((a, b) => b[1] - a[1])
    .map(([name, probability]) => `${name}\u00a0${fixed(100 * probability, 0)}\u00a0%`);
  return [
    fact(
      "Position",
      impact.x_mm === null ? "–" : `${fixed(impact.x_mm, 1)}, ${fixed(impact.y_mm, 1)} mm`,
      region && `95 %: ±${fixed(region.semi_major_mm, 1)} by ±${fixed(region.semi_minor_mm, 1)} mm`,
    ),
    fact("Peak force", withUnit(impact.peak_force_N, 0, "N"), interval("peak_force_N", 0)),
    fact("Energy", withUnit(impact.energy_J, 2, "J"), interval("energy_J", 2)),
    fact("Contact", withUnit(impact.contact_time_ms, 2, "ms"), interval("contact_time_ms", 2)),
    fact("Verdict", verdict?.action ?? "–", verdict && (likely.join(", ") || "class unknown")),
  ];
}

function plot(id, figure, whyNone) {
  if (figure) {
    const layout = { ...figure.layout, uirevision: view.impact.seq };
    Plotly.react(id, figure.data, layout, PLOT_OPTIONS);
  } else {
    Plotly.purge(id);
    byId(id).dataset.empty = whyNone;
  }
}

async function refresh() {
  view.refreshedAt = performance.now();
  const query = new URLSearchParams(byId("filter").value);
  if (byId("everything").checked) query.set("all", "");
  if (view.pages.length) query.set("through", view.pages.at(-1));
  await load("page", `api/impacts?${query}`, drawPage);
  if (shownSeq()) await load("impact", `api/impacts/${shownSeq()}`, drawImpact);
}

function choose(seq) {
  view.chosen = seq;
  drawSelection();
  if (shownSeq()) load("impact", `api/impacts/${shownSeq()}`, drawImpact);
}

function turnTo(pages) {
  Object.assign(view, { pages, chosen: null });
  refresh();
}

async function poll() {
  try {
    const state = await (await fetch("api/state")).json();
    drawState(state);
    const seq = state.health?.seq;
    if (seq !== view.lastSeq || performance.now() - view.refreshedAt > REFRESH_MS) {
      view.lastSeq = seq;
      await refresh();
    }
  } catch (error) {
    console.error(error);
    document.body.classList.add("gone");
    show("state", "view gone", "pill gone");
    show("banner", "This page has lost `impactd view`. What it shows is out of date.");
  }
  setTimeout(poll, POLL_MS);
}

byId("filter").onchange = byId("everything").onchange = () => turnTo([]);
byId("older").onclick = () => view.page.older && turnTo([...view.pages, view.page.older]);
byId("newer").onclick = () => turnTo(view.pages.slice(0, -1));
byId("follow").onclick = () => choose(null);
byId("zoom-out").onclick = () =>
  Plotly.relayout("map", { "xaxis.autorange": true, "yaxis.autorange": true });
byId("zoom-in").onclick = () => {
  if (!view.impact?.region95) return;
  const { seq, x_mm: x, y_mm: y, region95 } = view.impact;
  const reach = 4 * region95.semi_major_mm;
  choose(seq);
  Plotly.relayout("map", {
    "xaxis.range": [x - reach, x + reach],
    "yaxis.range": [y - reach, y + reach],
  });
};
const resizer = new ResizeObserver((changes) => {
  for (const { target } of changes) if (target.layout) Plotly.Plots.resize(target);
});
document.querySelectorAll(".plot").forEach((plot) => resizer.observe(plot));
poll();
