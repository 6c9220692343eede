"use strict";
// One run: its instructions as columns, and the rows that they make with some loops folded.

const ISSUE = 0, STALL = 1, FOLD = 2;
const LONGEST_STALL_ROWS = 20;

async function unpack(text) {
  const packed = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = planes.length / 4, numbers = new Int32Array(size);
  for (let i = 0; i < size; i++) {
    numbers[i] = planes[i] | planes[size + i] << 8 | planes[2 * size + i] << 16 | planes[3 * size + i] << 24;
  }
  return numbers;
}

// The registers at some instruction, and what each one from there on wrote.
async function unpackExcerpt({ first, registers, values }) {
  values = await unpack(values);
  return { first, end: first + values.length / 4, registers: await unpack(registers), values };
}

// The last position in a rising array whose entry is at most `value`, or 0.
function lastAtMost(array, value) {
  let low = 0, high = array.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (array[middle] <= value) low = middle; else high = middle;
  }
  return low;
}

class Run {
  static async from(data) {
    const run = Object.assign(new Run(), data);
    for (const [name, text] of Object.entries(data.columns)) run[name] = await unpack(text);
    run.cycle = Float64Array.from(run.cycle);
    for (const column of [run.which, run.cycle]) {
      for (let i = 1; i < column.length; i++) column[i] += column[i - 1];
    }
    run.code = data.code.map(([address, text, summary, pipe, latency, reads, write, label, place, source, hints]) =>
      ({ address, text, summary, pipe, latency, reads, write, label, place, source, hints, padding: /^l?nop/.test(text) }));
    run.folds = data.folds.map(([start, end, iterations, name, address]) =>
      ({ start, end, iterations, name, address, open: false }));
    run.transfers = data.transfers.map(([command, tag, local, effective, size, issued, done, lane]) =>
      ({ command, tag, local, effective, size, issued, done, lane }));
    run.excerpts = await Promise.all(data.excerpts.map(unpackExcerpt));
    run.length = run.which.length;
    run.layOut();
    return run;
  }

  instruction(index) { return this.code[this.which[index]]; }
  stallCycles(index) { return Math.max(this.cycle[index] - (index ? this.cycle[index - 1] : -1) - 1, 0); }
  isPaired(index) { return index > 0 && index < this.length && this.cycle[index] === this.cycle[index - 1]; }
  waitsFor(index) { return this.waitsBack[index] ? index - this.waitsBack[index] : null; }

  // The instruction that last wrote a register before `index`, or -1.
  writer(index, register) {
    while (--index >= 0 && this.instruction(index).write !== register);
    return index;
  }

  excerptOf(index) { return this.excerpts.find(({ first, end }) => first <= index && index < end); }

  // A register's four words before instruction `index`, by an excerpt that reaches up to there.
  words({ first, registers, values }, index, register) {
    const at = this.writer(index, register) - first;
    return at < 0 ? registers.subarray(4 * register, 4 * register + 4) : values.subarray(4 * at, 4 * at + 4);
  }

  // The first instruction that issues in this cycle or later.
  indexAt(cycle) {
    const before = lastAtMost(this.cycle, cycle - 1);
    return Math.min(before + (this.cycle[before] < cycle), this.length - 1);
  }

  functionAt(address) { return this.functions.find(([start, end]) => start <= address && address < end)?.[2]; }
  transfersAt(cycle) { return this.transfers.filter(({ issued, done }) => issued <= cycle && cycle <= done); }

  // The innermost long loop that an instruction runs in, and which iteration that is, from 1.
  iterationOf(index) {
    const isHead = (fold, at) => this.instruction(at).address === fold.address;
    const headBefore = (fold, at) => { while (--at > 0 && !isHead(fold, at)); return at; };
    for (const fold of this.folds.toReversed()) {
      const length = (fold.end - fold.start) / fold.iterations;
      if (index < fold.start - 2 * length || index >= fold.end + length) continue;
      let iteration = 0;
      for (let at = headBefore(fold, headBefore(fold, fold.start)); at <= index; at++) iteration += isHead(fold, at);
      if (iteration) return { fold, iteration: Math.min(iteration, fold.iterations + 3), of: fold.iterations + 3 };
    }
    return null;
  }

  // Where each function first runs, and each long loop.
  outline() {
    const seen = new Set(), entries = [];
    this.which.forEach((which, index) => {
      const { label } = this.code[which];
      if (label && !seen.has(label)) { seen.add(label); entries.push({ index, name: label }); }
    });
    for (const { start, name, iterations } of this.folds) {
      if (!seen.has(name)) entries.push({ index: start, name: `loop at ${name}, ${iterations + 3} iterations` });
      seen.add(name);
    }
    return entries.sort((a, b) => a.index - b.index);
  }

  // Each row is a cycle, or a folded loop. `rowIndex` is its first instruction, or the one that waits in it.
  layOut() {
    const kinds = [], indexes = [], cycles = [];
    const add = (kind, index, cycle) => { kinds.push(kind); indexes.push(index); cycles.push(cycle); };
    this.foldAt = new Map();
    for (const fold of this.folds) if (!fold.open && !this.foldAt.has(fold.start)) this.foldAt.set(fold.start, fold);
    for (let index = 0; index < this.length;) {
      const stall = this.stallCycles(index), fold = this.foldAt.get(index);
      if (fold) {
        add(FOLD, index, this.cycle[index] - stall);
        index = fold.end;
        continue;
      }
      const rows = stall > LONGEST_STALL_ROWS ? 1 : stall;
      for (let row = 0; row < rows; row++) add(STALL, index, this.cycle[index] - stall + row);
      add(ISSUE, index, this.cycle[index]);
      index += this.isPaired(index + 1) ? 2 : 1;
    }
    this.rowKind = Uint8Array.from(kinds);
    this.rowIndex = Int32Array.from(indexes);
    this.rowCycle = Float64Array.from(cycles);
  }

  rowOf(index) { return lastAtMost(this.rowIndex, index); }

  foldOf(index) {
    const row = this.rowOf(index);
    return this.rowKind[row] === FOLD ? this.foldAt.get(this.rowIndex[row]) : null;
  }

  reveal(index) {
    const hiding = this.folds.filter((fold) => !fold.open && fold.start <= index && index < fold.end);
    for (const fold of hiding) fold.open = true;
    if (hiding.length) this.layOut();
  }

  // The neighbouring instruction on show; a folded loop counts as one.
  beside(index, direction) {
    const fold = this.foldOf(index);
    const next = fold ? (direction > 0 ? fold.end : fold.start - 1) : index + direction;
    return next >= 0 && next < this.length ? next : null;
  }

  // The nearest instruction on show in that direction that passes the test.
  find(index, direction, test) {
    while ((index = this.beside(index, direction)) !== null) if (test(index) && !this.foldOf(index)) return index;
    return null;
  }

  // The same, within folds too.
  findAnywhere(index, direction, test) {
    while ((index += direction) >= 0 && index < this.length) if (test(index)) return index;
    return null;
  }
}
