import random

import numpy as np
import pytest

from t2t_lite import registry
from t2t_lite.data_generators.catalogue import cipher, list_programs
from t2t_lite.data_generators.catalogue.programs import Program, ProgramError
from t2t_lite.data_generators.problem import seed_generators
from tests.support import recorded


def cases(name, length=40, count=300):
    seed_generators(0)
    problem = registry.problem(f"algorithmic_{name}")
    found = list(problem.generator(problem.num_symbols, length, count))
    largest = max(max(symbols) for case in found for symbols in case.values())
    assert largest + 2 < problem.get_hparams().vocab_size["inputs"]
    return [(case["inputs"], case["targets"]) for case in found]


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("identity_decimal40", list),
        ("reverse_binary40", lambda xs: list(reversed(xs))),
        ("shift_decimal40", lambda xs: [x + 10 for x in xs]),
        ("sort_problem", sorted),
    ],
)
def test_targets_follow_the_rule_at_every_length(name, rule):
    found = cases(name, 7)
    assert all(targets == rule(inputs) for inputs, targets in found)
    assert {len(inputs) for inputs, _ in found} == set(range(1, 8))


@pytest.mark.parametrize("task", ["addition", "multiplication"])
@pytest.mark.parametrize(("system", "base"), [("binary", 2), ("decimal", 10)])
def test_arithmetic_is_right_and_has_no_leading_zeros(task, system, base):
    for inputs, targets in cases(f"{task}_{system}40"):
        cut = inputs.index(base)
        texts = ["".join(map(str, x[::-1])) for x in (inputs[:cut], inputs[cut + 1 :], targets)]
        a, b, result = (int(text, base) for text in texts)
        assert result == (a + b if task == "addition" else a * b)
        assert all(text == "0" or text[0] != "0" for text in texts)
        assert cut <= 20 and len(targets) <= len(inputs) <= 40


def test_nlplike_symbols_follow_zipfs_law():
    rows = [inputs for inputs, _ in cases("reverse_nlplike8k", 70, 2000)]
    counts = np.bincount(np.concatenate(rows))
    assert counts[0] / counts[1] == pytest.approx(2**1.3, rel=0.05)
    assert np.mean(list(map(len, rows))) == pytest.approx(35.5, abs=0.5)


def test_the_ciphers_are_the_originals():
    for case in (case for kind in recorded("cipher").values() for case in kind):
        vocab, key = case["vocab"], case.get("key") or [case.get("shift")]
        for plain, secret in zip(case["plaintext"], case["ciphertext"], strict=True):
            plain, secret = ([vocab.index(x) for x in text] for text in (plain, secret))  # noqa: PLW2901
            assert cipher.encipher(plain, len(vocab), key) == secret
            assert cipher.decipher(secret, len(vocab), key) == plain


def test_plaintext_has_its_distribution_and_the_key_cycles():
    inputs, targets = np.array(cases("cipher_vigenere5", 200)).transpose(1, 0, 2)
    shares = np.bincount(inputs.ravel()) / inputs.size
    np.testing.assert_allclose(shares, [0.4, 0.3, 0.2, 0.08, 0.02], atol=0.01)
    assert ((inputs - targets) % 5 == [1, 3] * 100).all()
    assert min(min(inputs) for inputs, _ in cases("cipher_shift200", 100)) > 0


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("b = map(sq, a);out = sum(b)", 14),
        ("out = c_scan(sub, a)", [3, -5, 6]),
        ("out = map(div_two, a)", [1, -1, 0]),
        ("out = filter(neg, a)", [-2]),
        ("out = c_count(odd, a)", 2),
        ("b = c_min(a);out = c_take(b, a)", [3]),
        ("b = c_min(a);out = c_drop(b, a)", [-2, 1]),
        ("b = c_min(a);out = c_access(b, a)", 100),
        ("b = c_last(a);out = c_access(b, a)", -2),
        ("b = c_max(a);c = c_drop(b, a);out = c_head(c)", 100),
        ("b = filter(pos, a);c = sorted(a);out = c_zipwith(mul, b, c)", [-6, 1]),
        ("b = c_scan(add, a) ; out = c_reverse ( a )", [1, -2, 3]),
    ],
)
def test_programs_give_what_is_worked_out_by_formula(text, result):
    given = [3, -2, 1]
    assert Program.parse(text).evaluate([given]) == result
    assert given == [3, -2, 1]


@pytest.mark.parametrize(
    "text",
    [
        "out = __import__('os')",
        "out = print(a)",
        "b = sum(a)",
        "out = sum(b)",
        "out = map(pos, a)",
        "out = map()",
        "b = sum(a);out = sum(b)",
        "a = map(sq, a);" * 60 + "out = sum(a)",
        "",
    ],
)
def test_anything_else_is_a_program_error(text):
    with pytest.raises(ProgramError):
        Program.parse(text).evaluate([[3, -2, 1]])


def test_a_grown_program_runs_reads_back_and_has_no_idle_statement():
    random.seed(0)
    for _ in range(300):
        program = Program.grow(4, [int, list])
        assert Program.parse(str(program), [int, list]) == program
        assert isinstance(program.evaluate([2, [1, -2, 0]]), int | list)
        variables = [statement.variable for statement in program.statements]
        assert variables == [*"cde"[: len(variables) - 1], "out"]
        assert set(variables[:-1]) <= {a for each in program.statements for a in each.arguments}
    with pytest.raises(ProgramError, match="takes"):
        program.evaluate([[1]])


def test_a_program_is_scored_by_what_it_does():
    random.seed(0)
    problem = registry.problem("algorithmic_list_programs")
    problem.num_programs = 2000
    samples = [
        s for split in ("train", "eval", "test") for s in problem.generate_samples("", "", split)
    ]
    assert all(list_programs.explains(s["targets"], s["inputs"]) for s in samples)
    doubled = list_programs.behaviour(Program.parse("out = map(times_two, a)"), list_programs.LISTS)
    assert list_programs.explains("out = c_zipwith ( add , a , a )", doubled)
    assert not list_programs.explains("out = map ( sq , a )", doubled)
    assert not list_programs.explains("out = = (", doubled)
    assert [s["targets"].count("=") for s in samples if s["inputs"] == doubled] == [1]
