// Puts the panes together, and gives every action a key.

async function start() {
  const byId = (id) => document.getElementById(id);
  const versions = JSON.parse(byId("runs").textContent), before = remembered();
  const spu = versions[0][before.spu] ? Number(before.spu) : 0;
  const runs = await Promise.all(versions.map((version) => Run.from(version[spu])));
  const sourceScroller = document.querySelector("#source .scroller"), source = new SourcePane(sourceScroller);
  let active = null, remembering = null;
  const rememberPlace = () => remember({ ...placeOf(active), version: active.version });
  if (before.theme) document.documentElement.dataset.theme = before.theme;

  function activate(timeline) {
    if (timeline !== active) {
      const options = timeline.outline.map(({ index, name }) => new Option(name, index));
      byId("outline").replaceChildren(new Option("Functions and loops", ""), ...options);
    }
    byId("said").textContent = "";
    clearTimeout(remembering);
    remembering = setTimeout(rememberPlace, 100);
    active = timeline;
    for (const other of timelines) other.section.classList.toggle("active", other === active);
    showDetails(active);
    source.show(active);
  }

  const timelines = runs.map((run, version) => {
    const section = byId("timelines").appendChild(byId("timeline").content.firstElementChild.cloneNode(true));
    return Object.assign(new Timeline(run, section, activate), { version, spu });
  });
  byId("link-label").hidden = timelines.length < 2;
  for (const timeline of timelines) {
    timeline.rows.onScroll = () => {
      for (const other of timelines) if (other !== timeline && byId("link").checked) other.follow(timeline);
    };
  }

  // A step is one instruction, one page, or as far as there is.
  function move(direction, distance) {
    const { run, selected, rows } = active;
    if (document.activeElement === sourceScroller) {
      const lines = { step: 1, page: source.rows.visible, all: source.rows.count }[distance];
      source.goTo(source.current + direction * lines, direction);
    } else if (distance === "page") {
      active.selectRow(run.rowOf(selected) + direction * rows.visible);
    } else {
      active.select(distance === "step" ? run.beside(selected, direction) : direction > 0 ? run.length - 1 : 0);
    }
  }

  const seek = (direction, test) => active.select(active.run.findAnywhere(active.selected, direction, test), { reveal: true });
  const slide = (pixels) => source.rows.window.scrollBy(pixels, 0);
  const stalls = (index) => active.run.stallCycles(index) > 0, isCritical = (index) => active.run.critical[index];
  const actions = {
    ArrowDown: () => move(1, "step"),
    ArrowUp: () => move(-1, "step"),
    PageDown: () => move(1, "page"),
    PageUp: () => move(-1, "page"),
    End: () => move(1, "all"),
    Home: () => move(-1, "all"),
    Enter: () => active.unfold(),
    n: () => seek(1, stalls),
    p: () => seek(-1, stalls),
    s() {
      const { run } = active;
      const longest = run.which.reduce((best, _, index) => (run.stallCycles(index) > run.stallCycles(best) ? index : best), 0);
      active.select(longest, { reveal: true });
    },
    ArrowLeft: () => slide(-80),
    ArrowRight: () => slide(80),
    o: () => byId("outline").focus(),
    "]": () => seek(1, isCritical),
    "[": () => seek(-1, isCritical),
    w: () => active.select(active.run.waitsFor(active.selected), { reveal: true }),
    f: () => active.foldAll(),
    g: () => byId("goto").select(),
    l() {
      const lanes = byId("lanes");
      lanes.selectedIndex = (lanes.selectedIndex + 1) % lanes.length;
      showDetails(active);
    },
    t() {
      const root = document.documentElement;
      const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
      root.dataset.theme = now === "dark" ? "light" : "dark";
      remember({ theme: root.dataset.theme });
      for (const timeline of timelines) timeline.rows.render();
    },
  };

  document.addEventListener("keydown", (event) => {
    const isForControl = event.target.matches("#goto, select") || (event.key === "Enter" && event.target.matches("button"));
    // AltGr, which some layouts need for the brackets, shows as Ctrl and Alt together.
    if (isForControl || event.metaKey || event.ctrlKey !== event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    // Only a key that is used in a timeline makes it the active one, so that Tab can pass through.
    const focused = timelines.find(({ scroller }) => scroller === event.target);
    if (focused && focused !== active) activate(focused);
    actions[event.key]();
  });
  for (const button of document.querySelectorAll("[data-key]")) button.addEventListener("click", actions[button.dataset.key]);
  byId("lanes").addEventListener("change", () => showDetails(active));
  byId("goto").addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target.value) {
      const { run } = active, cycle = Number(target.value);
      const last = run.cycle[run.length - 1];
      active.select(run.indexAt(cycle), { reveal: true });
      if (cycle > last) byId("said").textContent = `The run ends in cycle ${grouped(last)}.`;
    }
    if (key === "Enter" || key === "Escape") setTimeout(() => active.scroller.focus());
  });
  byId("outline").addEventListener("change", ({ target }) => {
    if (target.value) active.select(Number(target.value), { reveal: true });
  });
  byId("spu").append(...versions[0].map((_, number) => new Option(`SPU ${number}`, number, false, number === spu)));
  byId("spu").hidden = versions[0].length < 2;
  byId("spu").addEventListener("change", ({ target }) => {
    clearTimeout(remembering);
    remember({ spu: target.value, statement: "", cycle: active.run.cycle[active.selected] });
    location.reload();
  });

  for (const timeline of timelines.toReversed()) timeline.select(0);
  const last = timelines[before.version ?? 0];
  if (last && before.cycle) last.select(indexOfPlace(last.run, before), { reveal: true });
  if (isServed) followSaves(rememberPlace);
  // Inside a notebook, taking the focus would pull the reader's page here.
  if (window.top === window) active.scroller.focus();
  document.body.dataset.ready = "";
}

start();
