"""Runs each part of the course, and then its check on the solution and on wrong answers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
NUMBERED = {part.name.split("-")[0]: part for part in FOLDER.glob("*.ipynb")}
PARTS = list(dict(sorted(NUMBERED.items())).values())
RUNS = [
    pytest.param(number, id=part.stem, marks=[pytest.mark.toolchain] * ("needs spu-gcc" in part.read_text()))
    for number, part in sorted(NUMBERED.items())
]

# For each part: what to replace in the solution, by what, and what the check must then say.
MISTAKES = {
    "1": [
        (".long ", ".long 0x80800001, 0x80800203, 0x80800405, 0x80800607 #", "change places"),
        ("0x8080", "0x0000", "zero byte"),
        ("shufb   $3,$3,$3,$4", "shufb $3,$3,$3,$9", "is wrong"),
        ("shufb", "shuffle", "no code to check"),
    ],
    "2": [
        ("xor     $4,$4,$8", "xor $4,$4,$7", "$4 is wrong"),
        ("%%spu answer", "%%spu answer\nlnop", "Nothing stalls"),
    ],
    "3": [
        ("clgt", "cgt", "the largest is 2147483648"),
        ("hbrr    back,loop", "lnop", "64 cost 64"),
        ("bi      $0", "stop", "should return"),
        ("ai      $4,$4,-1", "ai $4,$4,-3", "100,000 cycles"),
    ],
    "4": [
        ("32($4)", "16($4)", "out[2] is wrong"),
        ("bi      $0", "stqd $8,0($3)\nbi $0", "past the end"),
        ("hbrr ", "lnop # ", "the goal is"),
    ],
    "5": [
        ("[9, 10]", "[9]", "Limb 10 can end"),
        ("chains([0, 10], 9) + [9, 10]", "one_chain", "19 carries wait"),
        ("chains([0, 10], 9) + [9, 10]", "four_chains", "no fewer"),
        ("[9, 10]", "[19]", "A plan is"),
        ("chains([0, 10], 9) + [9, 10]", "None", "A plan is"),
    ],
    "6": [
        ("fsm     $5,$5", "lnop", "$3 is wrong"),
        ("sfi ", "brz $5,1f\n1: sfi ", "gives the bit away"),
    ],
    "7": [
        ('{"SHUF": 1, "FP7": 6}', '{"FP7": 3}', "can be saved"),
        ('"FP7": 6', '"FP7": 1', "the budget is 4"),
        ("latency=", "hint_delay=0, latency=", "only latencies"),
        ("answer = ", "answer = None  # ", "is a processor"),
    ],
    "8": [
        ("lqd     $80,-16($1)", "lnop", "$80 is wrong"),
        ("a       $3,$3,$80", "a $3,$3,$4", "may change any register"),
    ],
    "9": [
        ("selb    $7,$7,$5,$6", "lnop", "past the end"),
        ("selb    $7,$7,$5,$6", "lr $7,$5", "not inverted"),
        ("br      loop", "nop; " * 9 + "br loop", "Work on quadwords"),
    ],
    "10": [
        ("and     $9,$7,$8", "il $9,0", "is wrong"),
        ("bi      $0", "stqd $7,0($3); bi $0", "past the end"),
        ("$9", "$90", "$90 is wrong"),
    ],
    "11": [
        ("spu_splats(255)", "spu_splats(256)", "not limited"),
        ("vec_int4 x =", "volatile vec_int4 x =", "the goal is 20"),
    ],
    "12": [
        ("wait    $7", "lnop", "was awaited"),
        ("wait    $7", "wait $7; wait $9", "the goal is 10%"),
        ("add     $5", "add $5; add $5", "The sum is wrong"),
    ],
}


def tagged(notebook, tag):
    [cell] = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def test_the_course_has_twelve_parts():
    assert sorted(map(int, NUMBERED)) == list(map(int, MISTAKES)) == list(range(1, 13))


@pytest.mark.parametrize("number", RUNS)
@pytest.mark.long
def test_a_part_runs_and_its_check_tells_right_from_wrong(number, tmp_path, monkeypatch):
    part = NUMBERED[number]
    for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    notebook = nbformat.read(part, 4)
    check = tagged(notebook, "check")
    untouched = check.execution_count is None
    solution = re.search(r"```\w*\n(.*?)```", tagged(notebook, "solution").source, re.S)[1]
    answers = [(solution, "✓ Right. ", "")]
    for old, new, advice in MISTAKES[number]:
        assert old in solution
        answers.append((solution.replace(old, new), "✗ Not yet. ", advice))
    too_early = nbformat.v4.new_code_cell(check.source)
    notebook.cells.insert(2, too_early)
    lesson = len(notebook.cells)
    for answer, _, _ in answers:
        attempt = nbformat.v4.new_code_cell(answer, metadata={"tags": ["raises-exception"]})
        notebook.cells += [attempt, nbformat.v4.new_code_cell(check.source)]

    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": FOLDER}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert any(
        "<img" in output.get("data", {}).get("text/html", "") or "image/png" in output.get("data", {})
        for output in outputs
    )
    assert printed(too_early).startswith("✗ Not yet. ")
    # Whoever takes the course in this checkout saves answers of their own.
    assert printed(check).startswith("✗ Not yet. ") or not untouched
    for (_, verdict, advice), cell in zip(answers, notebook.cells[lesson + 1 :: 2], strict=True):
        assert printed(cell).startswith(verdict) and advice in printed(cell), printed(cell)


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.stem)
def test_a_part_is_committed_without_outputs(part):
    staged = subprocess.run(["git", "show", f":./{part.name}"], cwd=FOLDER, capture_output=True)
    notebook = nbformat.reads((staged.stdout or part.read_bytes()).decode(), 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.stem)
def test_a_part_has_good_links_and_imports_only_what_is_public(part):
    text = "\n".join(cell.source for cell in nbformat.read(part, 4).cells)
    assert [
        link for link in re.findall(r"\]\((\S+?\.\w+)[#)]", text) if not os.path.exists(FOLDER / link)
    ] == []
    assert set(re.findall(r"^(?:from|import) (spulab\S*)", text, re.M)) <= {
        "spulab",
        "spulab.isa",
        "spulab.kernels",
    }
    assert not re.search(r"\._[a-z]", text)


@pytest.mark.long
def test_a_part_renders_as_a_page_that_needs_nothing_else(tmp_path):
    subprocess.run([sys.executable, FOLDER / "render.py", tmp_path, NUMBERED["9"]], check=True)
    page = (tmp_path / "9-scalars.html").read_text(encoding="utf-8")
    assert "data:image/png;base64" in page and 'href="10-debugging.html"' in page
    assert re.findall(r'<script|src="http', page) == []
    assert "9-scalars.html" in (tmp_path / "index.html").read_text(encoding="utf-8")
