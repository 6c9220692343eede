// Puts the panes together, and gives every action a key.

async function start() {
  const byId = (id) => document.getElementById(id);
  const runs = await Promise.all(JSON.parse(byId("runs").textContent).map(Run.from));
  const sourceScroller = document.querySelector("#source .scroller"), source = new SourcePane(sourceScroller);
  let active = null;

  function activate(timeline) {
    active = timeline;
    for (const other of timelines) other.section.classList.toggle("active", other === active);
    showDetails(active);
    source.show(active);
  }

  const timelines = runs.map((run) => {
    const section = byId("timelines").appendChild(byId("timeline").content.firstElementChild.cloneNode(true));
    return new Timeline(run, section, activate);
  });
  byId("link-label").hidden = timelines.length < 2;
  for (const timeline of timelines) {
    timeline.rows.onScroll = () => {
      const cycle = timeline.run.rowCycle[timeline.rows.top];
      for (const other of timelines) {
        if (other !== timeline && byId("link").checked) other.rows.scrollTo(lastAtMost(other.run.rowCycle, cycle));
      }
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

  const seek = (direction, test) => active.select(active.run.find(active.selected, direction, test));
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
      for (const timeline of timelines) timeline.rows.render();
    },
  };

  document.addEventListener("keydown", (event) => {
    const isForControl = event.target.matches("#goto, select") || (event.key === "Enter" && event.target.matches("button"));
    // AltGr, which some layouts need for the brackets, shows as Ctrl and Alt together.
    if (isForControl || event.metaKey || event.ctrlKey !== event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
  for (const button of document.querySelectorAll("[data-key]")) button.addEventListener("click", actions[button.dataset.key]);
  byId("lanes").addEventListener("change", () => showDetails(active));
  byId("goto").addEventListener("keydown", ({ key, target }) => {
    if (key === "Enter" && target.value) {
      const { run } = active, cycle = Number(target.value);
      const before = lastAtMost(run.cycle, cycle - 1);
      active.select(Math.min(before + (run.cycle[before] < cycle), run.length - 1), { reveal: true });
    }
    if (key === "Enter" || key === "Escape") setTimeout(() => active.scroller.focus());
  });

  for (const timeline of timelines.toReversed()) timeline.select(0);
  // Inside a notebook, taking the focus would pull the reader's page here.
  if (window.top === window) active.scroller.focus();
  document.body.dataset.ready = "";
}

start();
