import csv
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "examples" / "mark.py"
PLAIN = """largest: il $5,0
loop:   lqd $6,0($3); ai $3,$3,16; ai $4,$4,-1; clgt $7,$6,$5; selb $5,$5,$6,$7
back:   brnz $4,loop
        lr $3,$5; bi $0
"""
ANSWERS = {
    "plain": (PLAIN, 1, "right"),
    "hinted": (PLAIN.replace("il $5,0", "il $5,0; hbrr back,loop"), 2, "right"),
    "own-include": ('.include "own.s"', 1, "right"),
    "signed": (PLAIN.replace("clgt", "cgt"), 0, "should be 80000000"),
    "hangs": ("largest: br largest", 0, "100,000 cycles"),
    "waits": ("largest: rdch $3,$SPU_RdInMbox", 0, "should return"),
    "typo": ("largest: selbb $3,$3,$3,$3", 0, "answer.s:1"),
    "copies": ('.include "../plain/answer.s"', 0, "outside the answer's own folder"),
    "reads": ('.incbin "../plain/answer.s"', 0, "outside the answer's own folder"),
    "links": ('.include "link.s"', 0, "outside the answer's own folder"),
    "=1+1": ("", 0, "largest"),
}


def test_each_answer_gets_its_points_or_its_reason(tmp_path):
    for name, (source, _, _) in ANSWERS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "answer.s").write_text(source + "\n")
    (tmp_path / "own-include" / "own.s").write_text(PLAIN)
    (tmp_path / "links" / "link.s").symlink_to("../plain/answer.s")
    (tmp_path / "absent").mkdir()
    subprocess.run([sys.executable, SCRIPT, ".", "marks.csv"], cwd=tmp_path, check=True)
    with open(tmp_path / "marks.csv", encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file)}
    assert "cannot read" in rows.pop("absent")["reason"]
    rows["=1+1"] = rows.pop("'=1+1")
    assert rows.keys() == ANSWERS.keys()
    for name, (_, points, reason) in ANSWERS.items():
        assert (int(rows[name]["points"]), reason in rows[name]["reason"]) == (points, True), rows[name]
        assert rows[name]["reason"][0] not in "=+-@"
