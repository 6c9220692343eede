import json

import pytest
from helpers.small_kernel import SLOWER, WRONG, write_kernel

from spulab import Spu
from spulab.kernels.packaging import catalogue
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.catalogue import Entry


def results(outcome):
    return {result["function"]: result for result in json.loads(outcome.out)["results"]}


def test_the_main_job_shows_the_papers_figures(command, monkeypatch):
    entries = Entry("x25519-paper", "spulab.kernels.suites.x25519_paper", headline=True), Entry("other", "")
    monkeypatch.setattr(catalogue, "ENTRIES", entries)
    outcome = command("bench")
    assert outcome.status == 0
    rows = {line.split()[0]: line.split()[1:] for line in outcome.out.splitlines() if line.startswith(" ")}
    published = [
        rows[name][1] for name in ("crypto_scalarmult", "ladder_step", "fe_mul", "fe_square", "fe_reduce")
    ]
    assert published == ["697,080", "2,433", "444", "424", "244"]
    del rows["Function"]
    for cycles, _, _, unscheduled, bound, result in rows.values():
        cycles, unscheduled, bound = (int(text.replace(",", "")) for text in (cycles, unscheduled, bound))
        assert 0.85 * cycles < bound <= cycles < unscheduled and result == "ok"
    per_second = 6 * 3192 * 10**6 // int(rows["crypto_scalarmult"][0].replace(",", ""))
    for text in (f"{per_second:,} a second", "27,474", "2,227,040", "934,080", "a model's"):
        assert text in outcome.out


def test_json_has_what_a_run_of_the_code_gives(command, tmp_path):
    file = write_kernel(tmp_path)
    outcome = command("bench", file, "--json")
    result = results(outcome)["times4"]
    fast, slow = (
        Spu(build(file, scheduled=s).program).call("times4", 0x30000, 0x30010, 0) for s in (True, False)
    )
    assert (result["call_cycles"], result["unscheduled_call_cycles"]) == (fast.call_cycles, slow.call_cycles)
    assert result["call_cycles_per_stream"] == fast.call_cycles / 4
    assert result["correct"] and result["published"]["cycles"] == 100
    assert json.loads(outcome.out)["version"] == 1


def test_a_wrong_result_exits_with_1_and_is_not_saved(command, tmp_path):
    outcome = command("bench", write_kernel(tmp_path, WRONG), "--save", tmp_path / "b.json")
    assert outcome.status == 1 and "WRONG" in outcome.out and not (tmp_path / "b.json").exists()


def test_a_users_text_is_not_markup(command, tmp_path):
    text = "[/bold] [red]:smile:"
    outcome = command("bench", write_kernel(tmp_path, ("Four times", text), ("a book", text)))
    assert outcome.out.count(text) == 2


def test_check_passes_what_is_no_slower_and_explains_a_regression(command, tmp_path):
    fast, slow = write_kernel(tmp_path), write_kernel(tmp_path, SLOWER, name="slow.py")
    baseline = tmp_path / "cycles.json"
    old = results(command("bench", fast, "--save", baseline, "--json"))["times4"]["call_cycles"]
    assert command("bench", fast, "--check", baseline).status == 0

    saved = baseline.read_bytes()
    outcome = command("bench", slow, "--check", baseline, "--save", baseline)
    assert outcome.status == 1 and baseline.read_bytes() == saved
    new = results(command("bench", slow, "--save", baseline, "--json"))["times4"]["call_cycles"]
    assert f"tiny times4: call_cycles was {old} and is {new}: {new - old} slower" in outcome.out
    assert "  block scale: " in outcome.out

    outcome = command("bench", fast, "--check", baseline, "--json")
    assert outcome.status == 0 and "faster" in json.loads(outcome.out)["improvements"][0]


def test_check_fails_on_what_it_cannot_compare(command, tmp_path):
    file, baseline = write_kernel(tmp_path), tmp_path / "cycles.json"
    command("bench", file, "--save", baseline)
    outcome = command("bench", file, "--check", baseline, "--cpu", "powerxcell8i")
    assert outcome.status == 1 and "the baseline is for cbe" in outcome.out
    outcome = command("bench", write_kernel(tmp_path, ("times4", "quadruple")), "--check", baseline)
    assert outcome.status == 1
    assert "is not in the baseline" in outcome.out and "no longer in the kernel" in outcome.out
    outcome = command("bench", "--check", baseline)
    assert outcome.status == 2 and "'tiny' is not a built-in kernel" in outcome.err
    assert command("bench", file, "--check", tmp_path / "missing.json").status == 2


def test_saving_keeps_the_other_kernels(command, tmp_path):
    baseline = tmp_path / "cycles.json"
    command("bench", write_kernel(tmp_path), "--save", baseline)
    command("bench", write_kernel(tmp_path, ('"tiny"', '"other"')), "--save", baseline)
    assert list(json.loads(baseline.read_text())["calls"]) == ["other times4", "tiny times4"]


@pytest.mark.parametrize("flag", ["--save", "--check"])
@pytest.mark.parametrize("content", ['{"format": "spulab baseline", "ver', "my notes", "{}"])
def test_a_damaged_baseline_is_an_error_and_is_kept(command, tmp_path, flag, content):
    (tmp_path / "cycles.json").write_text(content)
    outcome = command("bench", write_kernel(tmp_path), flag, tmp_path / "cycles.json")
    assert outcome.status == 2 and "cycles.json" in outcome.err
    assert (tmp_path / "cycles.json").read_text() == content


def test_kernels_lists_every_entry_with_its_functions(command, tmp_path):
    listed = json.loads(command("kernels", "--json").out)["kernels"]
    assert {entry.names[0] for entry in catalogue.ENTRIES} <= {kernel["name"] for kernel in listed}
    assert "void fe_mul(uint32_t r[20]," in command("kernels").out
    assert "int times4(" in command("kernels", write_kernel(tmp_path)).out
