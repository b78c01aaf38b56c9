// Shows one function of the module at a time, and answers clicks, keys and searches.

const module = JSON.parse(byId("data").textContent);
const functions = Object.entries({
  main: module,
  forward: module.forward,
  backward: module.backward,
  evaluate: module.evaluate,
}).filter(([, source]) => source);
const profileOf = (name) => (module.bench?.profile ?? []).filter((step) => step.function === name);
const list = byId("steps");
let schedule, selected, matches = [];

function highlight(row, isOn) {
  row?.element.classList.toggle("selected", isOn);
  for (const tensor of row ? [...row.reads, ...row.writes, row.scratch] : [])
    for (const element of tensor?.marks ?? []) element.classList.toggle("selected", isOn);
}

function select(row, scrolls = true) {
  if (!row) return;
  highlight(selected, false);
  highlight((selected = row), true);
  replace(byId("details"), describeSelection(schedule, row, select));
  const top = row.position * ROW_HEIGHT - list.scrollTop;
  if (scrolls && (top < 0 || top > list.clientHeight - 2 * ROW_HEIGHT))
    list.scrollTop += top - list.clientHeight / 2;
}

// Frames, in the overview, the rows that are in sight.
function moveWindow() {
  const count = list.clientHeight / ROW_HEIGHT - 1;
  for (const frame of document.querySelectorAll(".window")) {
    frame.setAttribute("x", list.scrollTop / ROW_HEIGHT);
    frame.setAttribute("width", count < schedule.rows.length ? Math.max(count, 0) : 0);
  }
}

function search() {
  const query = byId("search").value.toLowerCase();
  matches = query ? schedule.rows.filter((row) => row.text.toLowerCase().includes(query)) : [];
  const found = new Set(matches);
  for (const row of schedule.rows)
    row.element.classList.toggle("faded", !!query && !found.has(row));
  byId("matches").value = query && `${matches.length} found${matches[1] ? "; Enter goes on" : ""}`;
  select(matches[0]);
}

function show(name, source) {
  schedule = makeSchedule(source, profileOf(name));
  selected = null;
  for (const row of schedule.rows) row.element = describeRow(schedule, row, select);
  const graph = drawGraph(schedule);
  list.style.setProperty("--graph-width", `${graph.getAttribute("width")}px`);
  const rows = schedule.rows.map((row) => row.element);
  replace(
    list,
    describeHeading(schedule),
    html("div", { id: "rows" }, rows, graph, drawArena(schedule, select)),
  );
  replace(byId("overview"), drawOverview(schedule, select));
  replace(byId("figures"), describeTotals(module, schedule));
  replace(byId("ranking"), describeRanking(schedule, select));
  for (const button of byId("functions").children)
    button.setAttribute("aria-pressed", button.textContent === name);
  list.scrollTop = 0;
  select(schedule.steps[0] ?? schedule.rows[0], false);
  search();
  moveWindow();
}

list.addEventListener("scroll", moveWindow);
window.addEventListener("resize", moveWindow);
list.addEventListener("keydown", (event) => {
  const distance = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!distance || !selected) return;
  event.preventDefault();
  select(schedule.rows[selected.position + distance]);
});
byId("search").addEventListener("input", search);
byId("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter")
    select(matches.find((row) => row.position > selected.position) ?? matches[0]);
});

document.title = `${module.name} · Tenon`;
replace(document.querySelector("h1"), module.name);
replace(
  document.querySelector("#identity p"),
  `${module.triple}: ${module.variants.join(", ")} · Tenon ${module.compiler_version}`,
);
replace(byId("legend"), KINDS.map((kind) => html("li", { class: kind.name }, kind.label)));
if (functions.length > 1)
  replace(
    byId("functions"),
    functions.map(([name, source]) => html("button", { click: () => show(name, source) }, name)),
  );
show(...(functions.find(([name]) => profileOf(name).length) ?? functions[0]));
