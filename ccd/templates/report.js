const GROUPS_PER_PAGE = 100;
const form = document.getElementById("filters");
const groups = [];
let page = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const quiet = (tag, text) => element(tag, { className: "quiet" }, text);
const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

function addGroups(batch) {
  const had = groups.length;
  groups.push(...batch);
  // The page is drawn for the first batch, and again only if later ones can change it.
  show(!had || form.elements.search.value !== "" || chosenFields().length > 0);
}

function chosenFields() {
  return [...form.querySelectorAll("select")].filter((menu) => menu.value);
}

function wording(row) {
  row.text ??= folded([row.id, row.detail, ...row.captions.map((runs) => runs.join(""))].join(" | "));
  return row.text;
}

// Each group in which an image passes every filter, as its anchor and the twins that do.
// Anchors that stand alone come last.
function matches() {
  const fields = chosenFields().map((menu) => [menu.name, menu.value]);
  // Each word, or phrase in quotes, must stand somewhere in one image's row.
  const wanted = [...folded(form.elements.search.value).matchAll(/"([^"]+)"|[^\s"]+/g)].map((term) => term[1] ?? term[0]);
  const found = [];
  for (const group of groups) {
    if (!group.some((row) => wanted.every((term) => wording(row).includes(term)))) continue;
    const passed = group.filter((row) => fields.every(([name, value]) => row[name] === value));
    if (passed.length) found.push([group[0], ...passed.filter((row) => row !== group[0])]);
  }
  return found.sort((a, b) => (b.length > 1) - (a.length > 1));
}

function picture(row) {
  if (!row.file) return element("div", { className: "absent quiet" }, "This photo is left out.");
  const image = element("img", { loading: "lazy", src: row.file, alt: row.captions[0].join("") });
  return element("a", { href: row.file }, image);
}

function heading(row) {
  const facts = [row.id, row.origin, row.licence, row.verification, row.split].filter(Boolean);
  const detail = quiet("span", row.detail ?? "");
  return element("th", {}, `${row.aspect ?? "anchor"} `, detail, quiet("div", facts.join(" · ")));
}

function caption(runs) {
  const pieces = runs.map((text, place) => (place % 2 ? element("mark", {}, text) : text));
  return element("td", { dir: "auto" }, ...pieces);
}

// The id and each command that amends the image, for a POSIX shell in the workspace's folder.
function commands(row) {
  const fixes = row.captions.map((runs, k) => {
    const text = runs.join("").replace(/[\s\p{Cc}]+/gu, " ").trim();
    const quoted = `${text.startsWith("-") ? "-- " : ""}'${text.replaceAll("'", "'\\''")}'`;
    return `ccd fix . ${row.id} --caption ${k + 1} ${quoted}`;
  });
  return [row.id, ...fixes, ...(row.aspect ? [`ccd drop . ${row.id}`] : [])];
}

function copyButton(text) {
  const button = element("button", { type: "button" }, text);
  button.onclick = () => navigator.clipboard.writeText(text).then(() => button.classList.add("copied"));
  return button;
}

function remedies(row) {
  const details = element("details", {}, quiet("summary", row.aspect ? "Fix or drop" : "Fix"));
  const hint = quiet("div", "Click to copy. Edit the caption, and run it in the workspace's folder.");
  details.addEventListener("toggle", () => details.append(hint, ...commands(row).map(copyButton)), { once: true });
  return element("td", {}, details);
}

function section(group) {
  const line = (cell) => element("tr", {}, ...group.map(cell));
  const head = element("thead", {}, line((row) => element("td", {}, picture(row))), line(heading));
  const lines = group[0].captions.map((_, k) => line((row) => caption(row.captions[k] ?? [])));
  const table = element("table", {}, head, element("tbody", {}, ...lines), element("tfoot", {}, line(remedies)));
  const made = element("section", { className: "group", id: group[0].id }, table);
  made.style.setProperty("--images", group.length);
  return made;
}

function show(redraw = true) {
  const found = matches();
  const pages = Math.max(1, Math.ceil(found.length / GROUPS_PER_PAGE));
  const twins = found.reduce((sum, group) => sum + group.length - 1, 0);
  const unread = groups.length < ANCHORS ? ` Only ${groups.length} are loaded so far.` : "";
  document.getElementById("count").textContent =
    `${found.length} of ${ANCHORS} groups, with ${twins} twins. Page ${page + 1} of ${pages}.${unread}`;
  document.getElementById("previous").disabled = page === 0;
  document.getElementById("next").disabled = page + 1 >= pages;
  if (!redraw) return;
  const shown = found.slice(page * GROUPS_PER_PAGE, (page + 1) * GROUPS_PER_PAGE);
  document.getElementById("groups").replaceChildren(...shown.map(section));
}

function turnTo(number) {
  page = number;
  show();
  const top = document.getElementById("top");
  if (top.getBoundingClientRect().top < 0) top.scrollIntoView();
}

form.addEventListener("input", () => turnTo(0));
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("previous").addEventListener("click", () => turnTo(page - 1));
document.getElementById("next").addEventListener("click", () => turnTo(page + 1));
form.elements.search.value = location.hash.slice(1);
