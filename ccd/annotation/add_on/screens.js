// What Label Studio's own screens lack. It acts only on ccd's layouts, which also work without it.
(() => {
  const HOLD_EVERY = 8000, AWAY_AFTER = 180000, LOOK_FOR_WORK_EVERY = 5000, TRY_AGAIN_EVERY = 2000;
  // Nobody can judge a picture sooner, so an earlier Enter was meant for the task before.
  const SHORTEST_LOOK = 300;
  const BOXES = ".ccd .lsf-text-area :is(textarea, input), .ccd .lsf-taxonomy input";

  const screen = () => document.querySelector(".ccd");
  const store = () => window.Htx;
  const annotation = () => store()?.annotationStore?.selected;
  const tags = (type) => [...annotation().names.values()].filter((tag) => tag.type === type);
  const textOf = (tag) => tag.regions[0]?._value ?? tag._value;
  const address = (path) => `${window.APP_SETTINGS.hostname}${path}`;
  const isQueue = () => new URLSearchParams(location.search).has("labeling");
  const plainFetch = window.fetch.bind(window);
  let shown = null, kept = {}, saving = 0, readySince = Infinity, lastActive = Date.now();

  function tell(text) {
    document.querySelector(".ccd-message")?.remove();
    if (!text) return;
    const message = Object.assign(document.createElement("div"), { className: "ccd-message", role: "alert", textContent: text });
    message.style.cssText = "position: fixed; left: 50%; bottom: 10px; translate: -50%; z-index: 9999; max-width: 60%; padding: 8px 14px; border-radius: 6px; color: #fff; background: #b3261e; font-size: 15px";
    document.body.append(message);
  }

  // What has been typed and chosen waits in this browser until it is submitted. Label Studio's own
  // drafts come late, hold a box only after Shift+Enter, and are lost with their task.
  const fields = () => ["textarea", "choices", "taxonomy"].flatMap(tags).filter((tag) => !["seen", "aids", "enlarged"].includes(tag.name));
  const valueOf = (tag) => JSON.stringify(tag.type === "textarea" ? textOf(tag) : tag.type === "choices" ? tag.selectedValues() : tag.selected);

  // A caption goes by its picture and its original, so it outlasts a task that is made again.
  function shelf({ name }) {
    const { key, anchor, twins, rows } = store().task.dataObj, [kind, first, column] = name.split("_");
    let place = [key, name];
    if (rows && kind === "caption") place = [twins[column - 1]?.url ?? anchor, rows[first].original];
    if (rows && kind === "drop") place = [twins[first].url];
    return JSON.stringify(["ccd", window.APP_SETTINGS.user.id, window.DM?.project?.id, ...place]);
  }

  function keepWork() {
    if (!shown || shown !== annotation()?.id) return;
    for (const tag of fields()) {
      if (kept[tag.name] !== valueOf(tag)) localStorage.setItem(shelf(tag), (kept[tag.name] = valueOf(tag)));
    }
  }
  window.addEventListener("pagehide", keepWork);
  document.addEventListener("input", ({ target }) => screen() && target.matches(BOXES) && tell());

  // A submitted text is shown as a label, which Tab does not reach. It becomes a box again.
  function openBoxes() {
    for (const tag of tags("textarea").filter((each) => each.regions.length && each.name !== "seen")) {
      const text = textOf(tag);
      for (const region of [...tag.regions]) tag.remove(region);
      tag.setValue(text);
    }
  }

  function restoreWork() {
    annotation().submissionInProgress(); // It then saves no draft.
    openBoxes();
    for (const tag of fields()) {
      const value = JSON.parse(localStorage.getItem(shelf(tag)));
      if (value === null || JSON.stringify(value) === valueOf(tag)) continue;
      if (tag.type === "textarea") tag.setValue(value);
      else if (tag.type === "taxonomy") tag.onChange(null, value);
      else {
        tag.setResult(value);
        tag.updateResult();
      }
    }
    kept = Object.fromEntries(fields().map((tag) => [tag.name, valueOf(tag)]));
  }

  // A task from the list opens on the latest answer, whoever gave it.
  function leaveColleaguesAnswer() {
    const all = store().annotationStore;
    const isOthers = (each) => each.pk && !each.userGenerate && each.user?.id !== window.APP_SETTINGS.user.id;
    if (!isOthers(all.selected)) return false;
    all.selectAnnotation((all.annotations.find((each) => !isOthers(each)) ?? all.createAnnotation()).id);
    return true;
  }

  // The first thing that would make the answer invalid, as a box's name and a message.
  function problem() {
    const names = annotation().names, owners = new Map();
    const chosen = (name) => names.get(name)?.selectedValues()[0];
    for (const tag of tags("textarea")) {
      const wording = (textOf(tag).toLowerCase().match(/[\p{L}\p{N}_]+/gu) ?? []).join(" ");
      const [kind, row, column] = tag.name.split("_");
      if (["licence", "creator"].includes(kind) && chosen("verdict") === "Accept" && !wording)
        return [tag.name, `To accept this twin, enter its ${kind}.`];
      if (kind !== "caption" || chosen(`drop_${column - 1}`)) continue;
      if (!wording) return [tag.name, "This caption is empty. Write one, or drop its twin."];
      const first = owners.get(wording) ?? { row, column };
      if (first.column !== column) {
        const owner = +first.column ? `twin ${first.column}` : "the original photo";
        return [tag.name, `This is also caption ${+first.row + 1} of ${owner}. Each must fit only its own picture.`];
      }
      owners.set(wording, first);
    }
    const open = tags("choices").find((tag) => tag.required && !tag.selectedValues().length);
    return open && [open.name, open.requiredmessage];
  }

  function goTo(box) {
    box?.focus();
    box?.scrollIntoView({ block: "nearest" });
  }

  const submitButton = () => document.querySelector('.lsf-controls button[name="submit"]');

  document.addEventListener("click", (event) => {
    const found = screen() && submitButton()?.contains(event.target) && problem();
    if (!found) return;
    event.stopImmediatePropagation();
    tell(found[1]);
    goTo(screen().querySelector(`[name="${found[0]}"]`));
  }, true);

  function acceptAndSubmit() {
    const verdict = annotation().names.get("verdict");
    if (verdict && !verdict.selectedValues().length && !screen().querySelector(".earlier"))
      verdict.tiedChildren[0].toggleSelected();
    submitButton()?.click();
  }

  function tabTo(step) {
    const boxes = [...document.querySelectorAll(BOXES)].filter((box) => box.offsetParent);
    const at = boxes.indexOf(document.activeElement);
    const box = at < 0 ? boxes.at(step < 0 ? -1 : 0) : boxes[at + step];
    if (!box) return false;
    goTo(box);
    box.setSelectionRange(box.value.length, box.value.length);
    return true;
  }

  function aim(move) {
    for (const picture of document.querySelectorAll(".ccd .picture"))
      for (const [axis, name] of ["--x", "--y"].entries()) {
        const to = move(parseFloat(picture.style.getPropertyValue(name)), axis);
        picture.style.setProperty(name, `${Math.min(Math.max(to, 0), 100)}%`);
      }
  }
  const isZoomed = () => screen()?.querySelector('input[name="Zoom"]:checked');
  const ARROWS = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };
  // Less than the room under the pictures, so that no caption is passed over.
  const SCROLLS = { ArrowUp: -160, PageUp: -160, ArrowDown: 160, PageDown: 160 };

  document.addEventListener("mousemove", (event) => {
    lastActive = Date.now();
    const frame = isZoomed() && event.target.closest?.(".ccd .picture")?.getBoundingClientRect();
    if (frame) aim((_, axis) => 100 * (axis ? (event.y - frame.y) / frame.height : (event.x - frame.x) / frame.width));
  });

  // The picker's own list cannot be worked by keyboard.
  function stepAspect(picker, step) {
    const tag = tags("taxonomy")[[...screen().querySelectorAll(".lsf-taxonomy")].indexOf(picker)];
    const options = [[], ...tag.items.map((item) => [item.path])];
    const at = options.findIndex((option) => String(option) === String(tag.selected));
    tag.onChange(null, options.at((at + step) % options.length));
  }

  // True if the key has been dealt with.
  function press({ key, target, repeat, shiftKey, ctrlKey, metaKey }) {
    const box = target.matches(BOXES), picker = target.closest(".lsf-taxonomy");
    if (key === "Tab") return (box || !target.closest("button, a")) && tabTo(shiftKey ? -1 : 1);
    if (key === "Enter" && (ctrlKey || metaKey)) {
      target.blur();
      submitButton()?.click();
    } else if (box && (key === "Escape" || key === "Enter")) {
      target.blur();
    } else if (picker && key in ARROWS) {
      stepAspect(picker, Math.sign(ARROWS[key][0] + ARROWS[key][1]));
    } else if (key === "Enter" && !target.closest("button, a, .ant-select-dropdown")) {
      if (!repeat && Date.now() - readySince > SHORTEST_LOOK) acceptAndSubmit();
    } else if (key in ARROWS && !box && isZoomed()) {
      aim((from, axis) => from + ARROWS[key][axis]);
    } else if (key in SCROLLS && !box) {
      screen().closest(".lsf-main-content").scrollBy(0, SCROLLS[key]);
    } else return false;
    return true;
  }

  window.addEventListener("keydown", (event) => {
    lastActive = Date.now();
    if (!screen() || event.isComposing || document.querySelector('.ant-modal-confirm, .lsf-modal-ls_visible')) return;
    if (event.key !== "Enter") tell();
    if (!press(event)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }, true);

  // A withdrawn task's id may be given to another, so the server is asked about its key too.
  async function leaveIfWithdrawn(action) {
    const { id, dataObj: { key } } = store().task;
    const { status } = await plainFetch(address(`/ccd/tasks/${id}/${action}?key=${key}`), { method: "POST" });
    if (status >= 502) throw new Error("The server is down.");
    if (status !== 410 || store().task?.dataObj.key !== key) return;
    sessionStorage.setItem("ccd message", "The task before was withdrawn, and needs no answer any more.");
    location.assign(location.pathname + (isQueue() ? "?labeling=1" : ""));
    await new Promise(() => {});
  }

  // Only the page that loads next says so, whether or not it has a task.
  tell(sessionStorage.getItem("ccd message"));
  sessionStorage.removeItem("ccd message");

  window.fetch = async (resource, options) => {
    // By now a spinner has taken the screen's place.
    const isSaving = shown && shown === annotation()?.id && ["POST", "PATCH"].includes(options?.method?.toUpperCase());
    if (!isSaving || !/\/annotations(\/\d+)?\/?(\?|$)/.test(resource)) return plainFetch(resource, options);
    keepWork();
    const shelves = fields().map(shelf);
    for (saving++; ; await new Promise((resolve) => setTimeout(resolve, TRY_AGAIN_EVERY))) {
      try {
        await leaveIfWithdrawn("look");
        // Label Studio's own signal gives up after a while.
        const response = await plainFetch(resource, { ...options, signal: undefined });
        if (response.status === 404) await leaveIfWithdrawn("look");
        if (response.status >= 502) throw new Error("The server is down.");
        if (response.ok) shelves.forEach((each) => localStorage.removeItem(each));
        saving--;
        tell();
        return response;
      } catch {
        tell("The server does not answer. Your answer is kept in this browser, and is sent as soon as the server is back.");
      }
    }
  };

  setInterval(() => {
    const isAtWork = isQueue() && !annotation()?.pk && Date.now() - lastActive < AWAY_AFTER;
    if (screen() && store().task) leaveIfWithdrawn(isAtWork ? "hold" : "look").catch(() => {});
  }, HOLD_EVERY);

  // An empty queue fills again when a build sends tasks, or a colleague leaves one.
  setInterval(async () => {
    const project = window.DM?.project;
    if (!store()?.noTask || !isQueue() || !project?.description?.includes("[ccd ")) return;
    tell("Nothing is free just now. Leave this page open: the next task appears by itself.");
    if (!document.hidden && (await plainFetch(address(`/api/projects/${project.id}/next/`)).catch(() => {}))?.ok) location.reload();
  }, LOOK_FOR_WORK_EVERY);

  setInterval(() => {
    if (!screen() || !annotation() || store().isLoading || leaveColleaguesAnswer()) return;
    if (shown !== annotation().id) {
      if (shown) tell();
      [shown, readySince] = [annotation().id, Infinity];
      restoreWork();
    }
    if (!saving && !store().isSubmitting) openBoxes();
    keepWork();
    const pictures = [...screen().querySelectorAll("img")];
    if (readySince === Infinity && pictures.length && pictures.every((picture) => picture.naturalWidth)) readySince = Date.now();
    screen().toggleAttribute("data-ready", Date.now() - readySince > SHORTEST_LOOK);
    document.body.classList.add("ccd-keys");
  }, 50);
})();
