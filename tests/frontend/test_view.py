"""The export for Perfetto, and the viewer in a real browser."""

import json
import os
import re
import shutil

import pytest
from helpers.channel_code import GET, MACROS

import spulab
from spulab.kernels.packaging.build import build

CALLS = """
f:      ori     $10,$0,0
        il      $11,3
1:      brsl    $0,inner
        ai      $11,$11,-1
        brnz    $11,1b
        brsl    $12,2f          # only fetches the program counter
2:      bi      $10
inner:  br      tail
        lnop
tail:   mpy     $3,$3,$3
        a       $3,$3,$3
        bi      $0
"""
LOOP = """
f:      il      $4,-2
        hbrr    2f,1f
1:      mpy     $5,$3,$4        # a product
        a       $6,$5,$6
        ai      $3,$3,-1
2:      brnz    $3,1b
        bi      $0
"""


def test_perfetto_gets_nested_calls_and_every_stall(command, tmp_path):
    (tmp_path / "a.s").write_text(CALLS)
    outcome = command("run", tmp_path / "a.s", "--call", "f", "--json", "--perfetto", tmp_path / "t.json")
    report, trace = json.loads(outcome.out), json.loads((tmp_path / "t.json").read_text())
    calls, stalls = ([e for e in trace["traceEvents"] if e["ph"] == "X" and e["tid"] == t] for t in (1, 2))
    assert [call["name"] for call in calls] == ["f", *["inner", "tail"] * 3]
    assert (calls[0]["ts"], calls[0]["dur"]) == (0, report["cycles"])
    assert [call["dur"] for call in calls[1:3]] == [18, 7 + 18]
    for cause, cycles in report["stalls"].items():
        assert sum(stall["dur"] for stall in stalls if stall["name"] == cause) == cycles
    assert {"waits for": "$3", "source": f"{tmp_path}/a.s:12"}.items() <= stalls[2]["args"].items()
    assert trace["otherData"]["version"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--call", "g"], "no symbol 'g'"),
        (["--call", "f", "--against-unscheduled"], "needs one kernel"),
    ],
)
def test_a_view_that_cannot_start_writes_nothing(command, tmp_path, options, message):
    (tmp_path / "a.s").write_text(LOOP)
    status, _, err = command("view", tmp_path / "a.s", "-o", tmp_path / "a.html", *options)
    assert (status, message in err, os.listdir(tmp_path)) == (2, True, ["a.s"]), err


def test_a_failed_run_gets_its_page_up_to_there(command, tmp_path):
    (tmp_path / "a.s").write_text(LOOP)
    options = ("--call", "f", "--max-cycles", "1000", "-o", tmp_path / "a.html")
    status, _, err = command("view", tmp_path / "a.s", *options)
    assert (status, "1,000 cycles" in err) == (2, True)
    assert "mpy $5,$3,$4" in (tmp_path / "a.html").read_text()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = (
        os.environ.get("SPULAB_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "Chromium is not on PATH or in SPULAB_CHROMIUM."
        )
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


CUT_OFF = """() => [...document
    .querySelectorAll(".slot, .cycle, .stall, .fold, h2, button, #about *, #values td")]
    .filter((e) => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > innerWidth + 1)
    .map((e) => e.textContent)"""


class Viewer:
    def __init__(self, page):
        self.page = page

    def press(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)
        return self.text("#about h3")[0]

    def go_to(self, cycle):
        self.page.fill("#goto", str(cycle))
        self.page.press("#goto", "Enter")
        self.page.wait_for_function("() => document.activeElement.matches('.scroller')")

    def cut_off(self):
        return self.page.evaluate(CUT_OFF)

    def text(self, selector):
        return [" ".join(text.split()) for text in self.page.locator(selector).all_text_contents()]


@pytest.fixture
def show(browser, command, tmp_path):
    """Opens what `spulab view` writes. A request, a dialogue or a script's error fails the test."""
    path, troubles, pages = tmp_path / "view.html", [], []

    def open_page(*arguments, source=None, scheme="light", size=(1400, 900)):
        if source:
            (tmp_path / "a.s").write_text(source)
            arguments = (tmp_path / "a.s", *arguments)
        assert command("view", *arguments, "-o", path) == (0, "", "")
        viewport = {"width": size[0], "height": size[1]}
        pages.append(page := browser.new_page(viewport=viewport, color_scheme=scheme))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or troubles.append(request.url)
        )
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]", timeout=120_000)
        return Viewer(page)

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


@pytest.mark.browser
class TestInChromium:
    def test_the_keyboard_finds_a_stall_its_cause_and_the_values(self, show):
        viewer = show("--call", "f", "--arg", "3", source=LOOP)
        assert viewer.press("n n") == "a $6,$5,$6"
        assert "Stalled 6 cycles, waiting for $5: mpy $5,$3,$4, in cycle 2." in viewer.text("#about p")
        assert "operand $5: 6 cycles" in viewer.text(".stall")
        assert viewer.press("w") == "mpy $5,$3,$4"
        assert viewer.text("#source .selected span") == ["3", "35", "4", "1: mpy $5,$3,$4 # a product"]
        assert viewer.text("#values td")[::4] == ["00000003", "fffffffe", "fffffffa"]
        viewer.press("l")
        assert viewer.text("#values td")[::4] == ["3", "-2", "-6"]
        assert viewer.press("End") == "bi $0"

    def test_an_arrow_joins_the_waiting_instruction_to_the_awaited(self, show):
        viewer = show("--call", "f", source="f: lqd $3,0($1); a $3,$3,$3; bi $0")
        line, head = (viewer.page.locator(".window path").nth(n).bounding_box() for n in (0, 1))
        awaited, waiting = (viewer.page.locator(f'.slot[data-index="{n}"]').bounding_box() for n in (0, 1))
        assert awaited["y"] < head["y"] + head["height"] / 2 < awaited["y"] + awaited["height"]
        assert waiting["y"] < line["y"] + line["height"] < waiting["y"] + waiting["height"]
        assert head["x"] + head["width"] == pytest.approx(awaited["x"], abs=4)

    def test_the_critical_path_is_marked_by_a_sign(self, show):
        viewer = show(
            "--call", "f", source="f: mpy $3,$3,$3; il $4,1; shli $3,$3,1; il $5,1; a $3,$3,$4; bi $0"
        )
        assert viewer.text(".critical") == ["◆ mpy $3,$3,$3", "◆ shli $3,$3,1", "◆ a $3,$3,$4"]
        assert "critical path 12" in viewer.text(".summary")[0]
        assert viewer.press("] ]") == "a $3,$3,$4"

    def test_a_loop_folds_and_unfolds(self, show):
        viewer = show("--call", "f", "--arg", "500", source=LOOP)
        viewer.press("End")
        (fold,) = viewer.text(".fold")
        assert fold.startswith("⊞ 497 more iterations, 11 cycles each")
        assert viewer.press("ArrowUp " * 4) == "mpy $5,$3,$4"
        assert viewer.text("#values td")[0] == "00000001"
        assert viewer.press("ArrowUp") == "A folded loop"
        assert viewer.press("Enter") == "mpy $5,$3,$4"
        assert viewer.text(".fold") == []
        assert viewer.press("f") == "A folded loop"

    def test_the_mouse_selects_in_both_panes(self, show):
        viewer = show("--call", "f", "--arg", "1", source=LOOP)
        viewer.page.click("#source .row:has-text('ai')")
        assert viewer.text(".timeline .selected") == ["ai $3,$3,-1"]
        viewer.page.click(".slot:has-text('hbrr')")
        assert viewer.press("ArrowDown") == "mpy $5,$3,$4"

    def test_comments_and_symbols_stay_text(self, show):
        markup = "</script><img src=x onerror=alert(1)><!-- {{7*7}}"
        viewer = show("--call", "0", source=f'"<b>f</b>": il $3,1 # {markup}\nbi $0')
        assert markup in viewer.text("#source .selected")[0]
        assert viewer.text("#source .label")[0].startswith("<b>f</b>:")
        assert viewer.page.locator("img, b").count() == 0

    def test_it_follows_the_systems_theme_and_can_change_it(self, show):
        viewer = show("--call", "f", "--arg", "1", source=LOOP, scheme="dark")
        background = "getComputedStyle(document.body).backgroundColor"
        assert viewer.page.evaluate(background) == "rgb(20, 23, 28)"
        viewer.press("t")
        assert viewer.page.evaluate(background) == "rgb(255, 255, 255)"

    def test_two_versions_scroll_together(self, show):
        viewer = show("x25519-paper", "--call", "ladder_step", "--against-unscheduled")
        assert viewer.text("h2") == [
            "ladder_step in x25519-paper",
            "ladder_step in x25519-paper, unscheduled",
        ]
        viewer.press("PageDown " * 5)
        first, second = viewer.text(".timeline .window .row:first-child .cycle")
        assert first == second != "0"
        assert viewer.page.locator(".row").count() < 150, "only the rows in sight are drawn"

    def test_a_whole_x25519_opens_folded(self, show):
        viewer = show("x25519-paper")
        viewer.go_to(100_000)
        assert re.search(
            r"in \w+, iteration \d+ of 25\d of the loop .*\.py:\d+", " ".join(viewer.text("#about p"))
        )
        assert "--values" in viewer.text("#values")[0]
        assert any("loop" in option for option in viewer.text("#outline option")[1:])
        viewer.press("f")
        cycles = spulab.Spu(build("x25519-paper").program).call("crypto_scalarmult", *[bytes(32)] * 3).cycles
        assert viewer.press("End") == "bi $0"
        assert any(text.startswith(f"Cycle {cycles - 1:,},") for text in viewer.text("#about p"))
        assert viewer.page.evaluate("document.querySelector('.scroller').scrollHeight") < 22 * cycles / 10

    @pytest.mark.parametrize("size", [(1024, 700), (390, 720)])
    def test_no_text_is_cut_off(self, show, size):
        viewer = show("x25519-paper", "--call", "ladder_step", "--against-unscheduled", size=size)
        for _ in range(12):
            viewer.press("PageDown n")
            assert viewer.cut_off() == []
        viewer.page.evaluate("document.querySelector('.slot').append('x'.repeat(80))")
        assert len(viewer.cut_off()) == 1

    def test_millions_of_cycles_are_whole_numbers_and_named_ones_have_values(self, show):
        viewer = show("--call", "f", "--arg", "100000", "--values", "700000:700100", source=LOOP)
        viewer.press("End")
        assert (viewer.cut_off(), viewer.text(".cycle")[-1][:4]) == ([], "1,10")
        viewer.go_to(700_050)
        assert len(viewer.text("#values td")) >= 4

    def test_every_instruction_of_a_short_run_has_its_values(self, show):
        viewer = show("--call", "f", "--arg", "500", source=LOOP)
        viewer.go_to(2750)
        while viewer.press("ArrowDown") != "ai $3,$3,-1":
            pass
        iteration = int(re.search(r"iteration (\d+) of", " ".join(viewer.text("#about p")))[1])
        assert int(viewer.text("#values td")[0], 16) == 501 - iteration

    def test_a_reload_keeps_the_place_and_the_theme(self, show):
        viewer = show("--call", "f", "--arg", "500", source=LOOP)
        viewer.go_to(999_999)
        assert viewer.text("#said")[0].startswith("The run ends in cycle")
        viewer.go_to(1000)
        viewer.press("t")
        before = viewer.text("#about p")
        viewer.page.wait_for_function("() => /cycle=(99|100)/.test(location.hash)")
        viewer.page.reload()
        viewer.page.wait_for_selector("body[data-ready]")
        assert viewer.text("#about p") == before
        assert viewer.page.evaluate("document.documentElement.dataset.theme") == "dark"

    def test_a_mispredict_says_that_its_hint_is_too_near(self, show):
        viewer = show("--call", "f", "--arg", "9", source=LOOP)
        viewer.press("s")
        assert any(
            re.search(r"late hint, which is \d+ instructions too near", p) for p in viewer.text("#about p")
        )

    def test_it_shows_an_spus_transfers(self, show):
        source = f"{MACROS}\nf: dma {GET}, 0x10000, 0, 128, 3; await 8; bi $0"
        viewer = show("--call", "f", "--arg", "7{spu}", "--spus", "2", "--main-mem", "4K", source=source)
        with viewer.page.expect_event("load"):
            viewer.page.select_option("#spu", "1")
        viewer.page.wait_for_selector("body[data-ready]")
        viewer.press("s ArrowUp")
        assert any("get" in text and "tag 3" in text for text in viewer.text("#about p"))
        assert any(viewer.text(".window .dma"))
        assert viewer.page.input_value("#spu") == "1"
