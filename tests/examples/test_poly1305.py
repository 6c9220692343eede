import ast
import json
import shutil
from pathlib import Path
from random import Random

import pytest
from cryptography.hazmat.primitives.poly1305 import Poly1305
from helpers.kernel_rules import assert_rules

import spulab
import spulab.kernels

EXAMPLE = Path(__file__).parents[2] / "examples" / "poly1305.py"
CYCLES_FOR_1_KIB = 4467


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    return shutil.copy(EXAMPLE, tmp_path_factory.mktemp("outside"))


@pytest.fixture(scope="module")
def built(copy):
    return spulab.kernels.build_kernel(copy)


@pytest.fixture(scope="module")
def tag_of(built):
    spu = spulab.Spu(built.program)

    def run(message, key):
        tag = bytearray(16)
        spu.call("poly1305", tag, message, len(message), key)
        return bytes(tag)

    return run


def test_it_uses_public_names_only():
    nodes = list(ast.walk(ast.parse(EXAMPLE.read_text())))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom) and "spulab" in node.module]
    assert [node.module for node in imports] == ["spulab.kernels"]
    assert {alias.name for alias in imports[0].names} <= set(spulab.kernels.__all__)
    assert not [node for node in nodes if isinstance(node, ast.Import)]
    assert not [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.attr.startswith("_")]


def test_bench(command, copy):
    outcome = command("bench", copy, "--json")
    (result,) = json.loads(outcome.out)["results"]
    assert (outcome.status, result["correct"], result["call_cycles"]) == (0, True, CYCLES_FOR_1_KIB)


def test_prove(command, copy):
    outcome = command("prove", copy)
    assert outcome.status == 0, outcome


def test_the_rules_for_kernels(built):
    assert_rules(built)


def test_no_quadword_beside_the_message_is_loaded(built):
    spu, loaded = spulab.Spu(built.program), set()
    spu.hook_add(
        spulab.Hook.MEM_READ,
        lambda _, __, address, *rest: loaded.add(address // 16),
        begin=0x30000,
        end=0x31000,
    )
    key = bytes(range(32))
    for start in (0x30100, 0x30101, 0x30108, 0x3010F):
        for length in (0, 1, 8, 15, 16, 17, 63, 64, 65):
            loaded.clear()
            tag, message = bytearray(16), Random(length).randbytes(length)
            spu.mem_write(start, message)
            spu.call("poly1305", tag, start, length, key)
            assert loaded == {address // 16 for address in range(start, start + length)}
            assert tag == Poly1305.generate_tag(key, message)


def test_rfc_8439(tag_of):
    key = bytes.fromhex("85d6be7857556d337f4452fe42d506a80103808afb0db2fd4abff6af4149f51b")
    assert tag_of(b"Cryptographic Forum Research Group", key).hex() == "a8061dc1305136c6c22b8baf0c0127a9"


def test_every_length_against_cryptography(tag_of):
    random = Random(1)
    for length in (*range(140), 1000, 4096):
        message, key = random.randbytes(length), random.randbytes(32)
        assert tag_of(message, key) == Poly1305.generate_tag(key, message)


@pytest.mark.parametrize("r", [0, 1, 2, 2**128 - 1])
@pytest.mark.parametrize("s", [0, 2**128 - 1])
def test_carries_and_sums_near_the_prime(tag_of, r, s):
    """With r = 1, two blocks sum to 2^129 and their bytes; with r = 2, one block reaches 2^130 - 2."""
    key = (r + (s << 128)).to_bytes(32, "little")
    for length in (16, 32, 48, 64, 333):
        for first in range(0xF8, 0x100):
            message = bytes([first]) + b"\xff" * (length - 1)
            assert tag_of(message, key) == Poly1305.generate_tag(key, message)
