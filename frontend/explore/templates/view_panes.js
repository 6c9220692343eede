// Beside the pipeline: the selected instruction with its registers, and the source.

const hex = (number, digits) => (number >>> 0).toString(16).padStart(digits, "0");

// The SPU has no denormals, infinities or NaNs in single precision.
function single(bits) {
  const exponent = bits >>> 23 & 0xff;
  return exponent ? (bits < 0 ? -1 : 1) * (1 + (bits & 0x7fffff) / 2 ** 23) * 2 ** (exponent - 127) : 0;
}

const LANE_FORMATS = {
  "hex words": [4, (view, at) => hex(view.getInt32(at), 8)],
  "signed words": [4, (view, at) => view.getInt32(at)],
  "unsigned words": [4, (view, at) => view.getUint32(at)],
  halfwords: [2, (view, at) => view.getInt16(at)],
  bytes: [1, (view, at) => hex(view.getUint8(at), 2)],
  floats: [4, (view, at) => Number(single(view.getInt32(at)).toPrecision(8))],
  doubles: [8, (view, at) => view.getFloat64(at)],
};

function laneCells(words, format) {
  const [size, read] = LANE_FORMATS[format], view = new DataView(new ArrayBuffer(16));
  words.forEach((word, lane) => view.setInt32(4 * lane, word));
  return Array.from({ length: 16 / size }, (_, lane) => element("td", "", String(read(view, size * lane))));
}

function whyMispredicted(run, branch) {
  const cause = run.misses[run.miss[branch]], { address } = run.instruction(branch);
  const hint = cause === "late hint" ? run.findAnywhere(branch, -1, (index) => run.instruction(index).hints === address) : null;
  return hint === null ? cause : `${cause}, which is ${counted(run.hintDistance - (branch - hint - 1), "instruction")} too near`;
}

function describePlace(run, index) {
  const { address, place } = run.instruction(index), loop = run.iterationOf(index), name = run.functionAt(address);
  return [
    `Address 0x${hex(address, 1)}${name ? ` in ${name}` : ""}`,
    loop && `iteration ${grouped(loop.iteration)} of ${grouped(loop.of)} of the loop at ${loop.fold.name}`,
    place,
  ].filter(Boolean).join(", ");
}

function showValues(timeline) {
  const { run, selected } = timeline, table = document.getElementById("values");
  const item = run.instruction(selected), excerpt = run.excerptOf(selected), cycle = run.cycle[selected];
  if (!excerpt) {
    const advice = `This page does not hold these values. Write it with --values ${cycle}:${cycle + 1000}, or use --watch.`;
    table.replaceChildren(element("tr", "", element("td", "", isServed ? "…" : advice)));
    if (isServed) fetchValues(timeline).then((has) => has && timeline.selected === selected && showValues(timeline));
    return;
  }
  const format = document.getElementById("lanes").value;
  const row = (name, index, register) =>
    element("tr", "", element("th", "", `${name} $${register}`), ...laneCells(run.words(excerpt, index, register), format));
  table.replaceChildren(
    ...[...new Set(item.reads)].map((register) => row("reads", selected, register)),
    ...(item.write === null ? [] : [row("writes", selected + 1, item.write)]),
  );
}

function showDetails(timeline) {
  const { run, selected } = timeline;
  const about = document.getElementById("about"), table = document.getElementById("values");
  const fold = run.foldOf(selected);
  if (fold) {
    about.replaceChildren(element("h3", "", "A folded loop"), element("p", "", `${describeFold(run, fold)}, of the loop at ${fold.name}. Enter unfolds it.`));
    table.replaceChildren();
    return;
  }
  const item = run.instruction(selected), cycle = run.cycle[selected];
  const stall = run.stallCycles(selected), source = run.waitsFor(selected);
  const lines = [
    item.summary,
    `Cycle ${grouped(cycle)}, ${item.pipe ? "odd" : "even"} pipe` +
      (run.isPaired(selected) || run.isPaired(selected + 1) ? ", paired" : "") +
      (item.write === null ? "" : `, ready in cycle ${grouped(cycle + item.latency)}`) +
      (run.critical[selected] ? ", on the critical path." : "."),
  ];
  if (run.cause[selected] >= 0) {
    lines.push(`${stall ? `Stalled ${counted(stall, "cycle")}` : "Could not pair"}, waiting for ${awaited(run, selected)}` +
      (source === null ? "." : `: ${run.instruction(source).text}, in cycle ${grouped(run.cycle[source])}.`));
  }
  if (source !== null && run.miss[source] >= 0) lines.push(`That branch had: ${whyMispredicted(run, source)}.`);
  if (run.miss[selected] >= 0) lines.push(`Mispredicted: ${whyMispredicted(run, selected)}.`);
  lines.push(describePlace(run, selected), ...run.transfersAt(cycle).slice(0, 8).map(describeTransfer));
  about.replaceChildren(element("h3", "", item.text), ...lines.map((line) => element("p", "", line)));
  showValues(timeline);
}

// The statements that ran, in order of address. The instructions of one statement share a line.
function sourceLines(run) {
  const lines = [], lineOf = [];
  let file = null;
  for (const item of run.code) {
    const [, itsFile, number] = /^(.*):(\d+)$/s.exec(item.place ?? "") ?? [];
    if (item.label || (itsFile && itsFile !== file)) {
      lines.push({ heading: [item.label && `${item.label}:`, itsFile !== file && itsFile].filter(Boolean).join("  ") });
    }
    file = itsFile ?? file;
    const text = (item.source || item.text).replace(/\s+/g, " "), last = lines.at(-1);
    if (!item.place || last?.place !== item.place || last.text !== text) {
      lines.push({ place: item.place, number: number ?? hex(item.address, 5), text, runs: 0, stalls: 0 });
    }
    lineOf.push(lines.length - 1);
  }
  const executions = new Int32Array(run.code.length);
  for (let index = 0; index < run.length; index++) {
    const line = lines[lineOf[run.which[index]]];
    line.runs = Math.max(line.runs, ++executions[run.which[index]]);
    line.stalls += run.stallCycles(index);
  }
  return { lines, lineOf };
}

class SourcePane {
  constructor(scroller) {
    this.rows = new Rows(scroller, (first, end) => this.draw(first, end));
    scroller.addEventListener("pointerdown", ({ target }) => {
      const line = target.closest("[data-line]")?.dataset.line;
      if (line) this.goTo(Number(line), 0);
    });
  }

  show(timeline) {
    const { run } = timeline;
    run.listing ??= sourceLines(run);
    this.timeline = timeline;
    this.current = run.listing.lineOf[run.which[timeline.selected]];
    if (this.rows.count !== run.listing.lines.length) this.rows.resize(run.listing.lines.length);
    this.rows.bringIntoSight(this.current);
  }

  // Selects the line's execution that is nearest to the selected instruction. Headings are passed over.
  goTo(line, direction) {
    const { run, selected } = this.timeline, { lines, lineOf } = run.listing;
    line = Math.min(Math.max(line, 0), lines.length - 1);
    while (lines[line]?.heading) line += direction < 0 && line > 0 ? -1 : (direction = 1);
    const isOnLine = (index) => lineOf[run.which[index]] === line;
    const onShow = [1, -1].map((way) => run.find(selected, way, isOnLine)).filter((index) => index !== null);
    onShow.sort((a, b) => Math.abs(a - selected) - Math.abs(b - selected));
    this.timeline.select(onShow[0] ?? run.which.findIndex((_, index) => isOnLine(index)), { reveal: true });
  }

  draw(first, end) {
    return (this.timeline?.run.listing.lines.slice(first, end) ?? []).map((line, offset) => {
      if (line.heading) return element("div", "row", element("span", "label", line.heading));
      const row = element("div", first + offset === this.current ? "row selected" : "row",
        element("span", "count", grouped(line.runs)), element("span", "count", line.stalls ? grouped(line.stalls) : ""),
        element("span", "number", line.number), element("span", "", line.text));
      row.title = line.text;
      row.dataset.line = first + offset;
      return row;
    });
  }
}
