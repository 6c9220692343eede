import pytest

from spulab.isa.processor import processor
from spulab.support.errors import SpuError


@pytest.mark.parametrize("name", ["quick.toml", "quick.TOML"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_changes_a_figure(tmp_path, name, encoding):
    path = tmp_path / name
    path.write_text("mispredict_penalty = 10\r\n", encoding=encoding)
    cpu = processor(path)
    assert (cpu.name, cpu.mispredict_penalty) == ("quick", 10)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mispredict_penalti = 10", "did you mean 'mispredict_penalty'"),
        ("mispredict_penalty = -1", "a whole number from 0 to 1000"),
        ("mispredict_penalty = = 1", "this is not TOML"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, line, cause):
    path = tmp_path / "quick.toml"
    path.write_text(f'base = "cbe"\n{line}\n')
    with pytest.raises(SpuError, match=cause) as raised:
        processor(path)
    assert f"{path}:2" in str(raised.value)
