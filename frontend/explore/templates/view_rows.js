// A long list of rows. Only those in sight exist as elements, so a list of any length scrolls alike.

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
    Object.assign(this, { scroller, draw, count: 0, top: 0, height: ROW, window: element("div", "window") });
    this.track = element("div", "", this.window);
    scroller.append(this.track);
    scroller.addEventListener("scroll", () => {
      if (Math.abs(scroller.scrollTop - this.scrolledTo) < 1) return;
      this.scrolledTo = scroller.scrollTop;
      this.top = Math.round(scroller.scrollTop / (this.range || 1) * this.lastTop);
      this.render();
      this.onScroll?.();
    });
    new ResizeObserver(() => { this.onResize?.(); this.resize(this.count); }).observe(scroller);
  }

  get visible() { return Math.max(Math.floor(this.scroller.clientHeight / this.height), 1); }
  get lastTop() { return Math.max(this.count - this.visible, 0); }

  resize(count) {
    this.count = count;
    this.range = Math.min(this.lastTop * this.height, TALLEST_SCROLL);
    this.window.style.height = `${this.scroller.clientHeight}px`;
    this.track.style.height = `${this.scroller.clientHeight + this.range}px`;
    this.scrollTo(this.top);
  }

  // To stand beside another list, it may go past its end.
  scrollTo(row, last = this.lastTop) {
    this.top = Math.min(Math.max(Math.round(row), 0), last);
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
