// The two pipes along time. Only the rows in sight exist as elements, so a run of any length scrolls alike.

const ROW = 22;
const TALLEST_SCROLL = 8e6; // Browsers cap an element's height.

// Text from the program only ever becomes a text node.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const grouped = (number) => number.toLocaleString("en-US");
const counted = (number, one, many = one + "s") => `${grouped(number)} ${number === 1 ? one : many}`;

class Rows {
  constructor(scroller, draw) {
    Object.assign(this, { scroller, draw, count: 0, top: 0, window: element("div", "window") });
    this.track = element("div", "", this.window);
    scroller.append(this.track);
    scroller.addEventListener("scroll", () => {
      if (Math.abs(scroller.scrollTop - this.scrolledTo) < 1) return;
      this.scrolledTo = scroller.scrollTop;
      this.top = Math.round(scroller.scrollTop / (this.range || 1) * this.lastTop);
      this.render();
      this.onScroll?.();
    });
    new ResizeObserver(() => this.resize(this.count)).observe(scroller);
  }

  get visible() { return Math.max(Math.floor(this.scroller.clientHeight / ROW), 1); }
  get lastTop() { return Math.max(this.count - this.visible, 0); }

  resize(count) {
    this.count = count;
    this.range = Math.min(this.lastTop * ROW, TALLEST_SCROLL);
    this.window.style.height = `${this.scroller.clientHeight}px`;
    this.track.style.height = `${this.scroller.clientHeight + this.range}px`;
    this.scrollTo(this.top);
  }

  scrollTo(row) {
    this.top = Math.min(Math.max(Math.round(row), 0), this.lastTop);
    this.scroller.scrollTop = this.top / (this.lastTop || 1) * this.range;
    this.scrolledTo = this.scroller.scrollTop;
    this.render();
  }

  bringIntoSight(row) {
    const margin = Math.min(3, this.visible >> 2), first = this.top + margin, last = this.top + this.visible - 1 - margin;
    const isFar = row < first - this.visible || row > last + this.visible;
    this.scrollTo(isFar ? row - this.visible / 2 : this.top + Math.min(row - first, 0) + Math.max(row - last, 0));
  }

  render() { this.window.replaceChildren(...this.draw(this.top, Math.min(this.top + this.visible + 1, this.count))); }
}

const CAUSES = {
  mispredict: "a mispredicted branch",
  hint: "its hint",
  double: "double precision",
  fp7: "the FP7 unit",
  channel: "a channel",
  fetch: "instruction fetch",
};

function awaited(run, index) {
  const cause = run.causes[run.cause[index]];
  return cause === "operand" ? `$${run.register[index]}` : CAUSES[cause];
}

class Timeline {
  constructor(run, section, onSelect) {
    Object.assign(this, { run, section, onSelect, selected: 0, feeders: [] });
    const { report } = run, stalls = Object.entries(report.stalls).filter(([, cycles]) => cycles);
    section.querySelector("h2").textContent = run.title;
    section.querySelector(".summary").textContent = [
      `${counted(report.cycles, "cycle")} on ${report.cpu}, ${counted(report.instructions, "instruction")}, ` +
        `${counted(report.dual_issues, "pair")}, critical path ${grouped(run.criticalCycles)}` +
        (run.cut ? ". The run is longer; this is its start." : ""),
      `Stall cycles: ${stalls.map(([cause, cycles]) => `${cause} ${grouped(cycles)}`).join(", ") || "none"}`,
      ...report.warnings.map((warning) => `Warning at 0x${warning.address.toString(16)}: ${warning.message}`),
    ].join("\n");
    this.canvas = section.querySelector("canvas");
    this.scroller = section.querySelector(".scroller");
    this.scroller.setAttribute("aria-label", `Pipeline of ${run.title}`);
    this.rows = new Rows(this.scroller, (first, end) => this.draw(first, end));
    this.scroller.addEventListener("focus", () => onSelect(this));
    // Drawing replaces the elements, so a click would lose its target between press and release.
    this.scroller.addEventListener("pointerdown", ({ target }) => {
      const { index, fold } = target.closest("[data-index], [data-fold]")?.dataset ?? {};
      if (index || fold) this.select(Number(index ?? fold));
      if (fold) this.unfold();
    });
    this.scroller.addEventListener("mousedown", (event) => {
      if (event.target !== this.scroller) event.preventDefault();
      this.scroller.focus();
    });
    for (const type of ["pointerdown", "pointermove"]) {
      this.canvas.addEventListener(type, (event) => {
        if (!event.buttons) return;
        this.rows.scrollTo(event.offsetY / this.canvas.clientHeight * this.rows.count - this.rows.visible / 2);
        this.rows.onScroll?.();
      });
    }
    this.rows.resize(run.rowKind.length);
  }

  select(index, { reveal = false } = {}) {
    if (index === null || index < 0) return;
    const { run } = this;
    if (reveal) run.reveal(index);
    this.selected = index;
    this.feeders = run.instruction(index).reads.map((register) => run.writer(index, register));
    if (this.rows.count !== run.rowKind.length) this.rows.resize(run.rowKind.length);
    this.rows.bringIntoSight(run.rowOf(index));
    this.rows.onScroll?.();
    this.onSelect(this);
  }

  selectRow(row) { this.select(this.run.rowIndex[Math.min(Math.max(row, 0), this.rows.count - 1)]); }

  unfold() {
    const fold = this.run.foldOf(this.selected);
    if (!fold) return;
    fold.open = true;
    this.run.layOut();
    this.select(fold.start);
  }

  foldAll() {
    for (const fold of this.run.folds) fold.open = false;
    this.run.layOut();
    this.select(this.selected);
  }

  draw(first, end) {
    const rows = [];
    for (let row = first; row < end; row++) rows.push(this.drawRow(row, row === first));
    this.drawOverview();
    return [...rows, this.drawArrows(first, end)];
  }

  drawRow(row, isFirstInSight) {
    const { run, selected } = this, index = run.rowIndex[row], cycle = run.rowCycle[row];
    const { write, latency } = run.instruction(selected), since = cycle - run.cycle[selected];
    const inFlight = write !== null && since >= 0 && since < latency;
    const made = element("div", "row", element("span", inFlight ? "cycle in-flight" : "cycle", grouped(cycle)));
    if (run.rowKind[row] === FOLD) {
      const fold = run.foldAt.get(index), isSelected = run.foldOf(selected) === fold;
      made.appendChild(element("span", isSelected ? "fold selected" : "fold", `⊞ ${describeFold(run, fold)}`))
        .dataset.fold = index;
    } else if (run.rowKind[row] === STALL) {
      const isFirst = isFirstInSight || run.rowKind[row - 1] !== STALL;
      const cause = run.causes[run.cause[index]], register = run.register[index];
      const text = `${cause}${register < 0 ? "" : ` $${register}`}: ${counted(run.stallCycles(index), "cycle")}`;
      const className = run.instruction(index).pipe ? "stall under-odd" : "stall";
      made.appendChild(element("span", className, isFirst ? text : "")).dataset.index = index;
    } else {
      const slots = [element("span", "slot"), element("span", "slot")];
      for (const issued of run.isPaired(index + 1) ? [index, index + 1] : [index]) {
        const { pipe, text, padding } = run.instruction(issued), slot = slots[pipe];
        const feeds = this.feeders.includes(issued);
        slot.textContent = slot.title = `${run.critical[issued] ? "◆" : " "}${feeds ? "▸" : " "}${text}`;
        slot.dataset.index = issued;
        const classes = { [`pipe${pipe}`]: true, padding, feeds, critical: run.critical[issued], selected: issued === selected };
        slot.classList.add(...Object.keys(classes).filter((name) => classes[name]));
      }
      made.append(...slots);
    }
    return made;
  }

  // In the gutter between the pipes, from each instruction that stalled to the one that it waited for.
  drawArrows(first, end) {
    const { run } = this, svg = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
    const picture = svg("svg"), middle = (this.scroller.clientWidth + 71) / 2;
    const point = (index) => [
      run.instruction(index).pipe ? 1 : -1,
      (Math.max(run.rowOf(index) - first, -2) + 0.5) * ROW,
    ];
    picture.setAttribute("aria-hidden", "true");
    for (let row = first; row < Math.min(end + LONGEST_STALL_ROWS, this.rows.count); row++) {
      const index = run.rowIndex[row], target = run.waitsFor(index);
      if (run.rowKind[row] !== ISSUE || !run.stallCycles(index) || target === null) continue;
      const [fromSide, fromY] = point(index), [side, y] = point(target), tip = middle + 13 * side;
      const [line, head] = [svg("path"), svg("path")];
      line.setAttribute("d", `M${middle + 13 * fromSide} ${fromY - 3} H${middle + 4 * fromSide} ` +
        `q${-4 * fromSide} 0 ${-4 * fromSide} -4 V${y + 7} q0 -4 ${4 * side} -4 H${tip - 5 * side}`);
      head.setAttribute("d", `M${tip} ${y + 3} l${-7 * side} -4 v8 z`);
      head.setAttribute("class", "head");
      picture.append(line, head);
    }
    return picture;
  }

  // Each line of pixels shows how much of its stretch of rows each pipe spends on real work.
  drawOverview() {
    const { run, canvas, rows } = this, height = canvas.clientHeight, width = 34;
    if (!height) return;
    if (this.overview?.height !== height || this.overview.of !== run.rowKind) {
      const busy = [new Float32Array(height), new Float32Array(height)], total = run.rowKind.length;
      for (let line = 0; line < height; line++) {
        const first = Math.floor(line * total / height), end = Math.max(Math.floor((line + 1) * total / height), first + 1);
        for (let row = first; row < end; row++) {
          if (run.rowKind[row] !== ISSUE) continue;
          for (let index = run.rowIndex[row]; index === run.rowIndex[row] || run.isPaired(index); index++) {
            const { pipe, padding } = run.instruction(index);
            if (!padding) busy[pipe][line] += 1 / (end - first);
          }
        }
      }
      this.overview = { height, of: run.rowKind, busy };
    }
    Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const colour = (name) => { canvas.style.color = `var(${name})`; return getComputedStyle(canvas).color; };
    this.overview.busy.forEach((shares, pipe) => {
      context.fillStyle = colour(pipe ? "--odd-ink" : "--even-ink");
      shares.forEach((share, line) => context.fillRect(pipe ? 18 : 16 - 14 * share, line, 14 * share, 1));
    });
    context.strokeStyle = colour("--text");
    context.lineWidth = 2;
    const scale = height / rows.count;
    context.strokeRect(1, rows.top * scale + 1, width - 2, Math.max(Math.min(rows.visible, rows.count) * scale - 2, 4));
  }
}

function describeFold(run, fold) {
  const cycles = run.cycle[fold.end] - run.cycle[fold.start];
  return `${counted(fold.passes, "more pass", "more passes")}, ${grouped(Math.round(10 * cycles / fold.passes) / 10)} ` +
    `cycles each, of the loop at ${fold.name}`;
}
