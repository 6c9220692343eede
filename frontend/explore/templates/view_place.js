// What outlasts a reload, and what a served page asks its server.

const isServed = "edition" in document.body.dataset;
const SECONDS_BETWEEN_LOOKS = 0.2;

function remembered() { return Object.fromEntries(new URLSearchParams(location.hash.slice(1))); }

function remember(facts) {
  // A page inside a notebook has no address of its own.
  if (window.top === window) history.replaceState(null, "", `#${new URLSearchParams({ ...remembered(), ...facts })}`);
}

// After an edit the cycles and the lines move, so a place is an instruction's text and how often that has run.
function placeOf({ run, selected }) {
  const { text, source } = run.instruction(selected), statement = source || text;
  const isSame = run.code.map((item) => (item.source || item.text) === statement);
  let times = 0;
  for (let index = 0; index < selected; index++) times += isSame[run.which[index]];
  return { statement, times, cycle: run.cycle[selected] };
}

function indexOfPlace(run, { statement, times, cycle }) {
  const isSame = run.code.map((item) => (item.source || item.text) === statement);
  const index = run.which.findIndex((which) => isSame[which] && times-- <= 0);
  return index < 0 ? run.indexAt(Number(cycle) || 0) : index;
}

async function fetchValues({ run, selected, version, spu }) {
  const answer = await fetch(`/values?${new URLSearchParams({ version, spu, index: selected })}`).catch(() => null);
  if (answer?.ok) run.excerpts.push(await unpackExcerpt(await answer.json()));
  return Boolean(run.excerptOf(selected));
}

async function followSaves(beforeReload) {
  const status = await fetch("/status").then((answer) => answer.json()).catch(() => null);
  if (status && status.edition !== Number(document.body.dataset.edition)) {
    beforeReload();
    location.reload();
    return;
  }
  const line = document.getElementById("watch");
  line.textContent = status ? status.error || status.change : "spulab view --watch has ended.";
  line.classList.toggle("error", !status || Boolean(status.error));
  setTimeout(followSaves, 1000 * SECONDS_BETWEEN_LOOKS, beforeReload);
}
