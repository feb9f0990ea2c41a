"""Files of sequence problems, as spreadsheets and other systems save them."""

import json
import re
import shlex

import pytest

from arith_jax import InputError
from tests.data.test_problem_files import ProblemFile, Reading, task_named

BITS = ["1 0 1 1", "0 1 1 0", "1 1 1 0 0"]


def read(tmp_path, text, task="parity", encoding="utf-8", **reading):
    (path := tmp_path / "problems").write_text(text, encoding, newline="")
    file = ProblemFile(path, task_named(task), Reading(**reading))
    return [" ".join(x.problem.operands[0]) for x in file], file.report["with_answers"]


def rows(form, label=lambda bits: bits.count("1") % 2):
    return "".join(form.format(bits, label(bits), bits.replace(" ", "")) + "\n" for bits in BITS)


def running(bits):
    return " ".join(str(bits[: n + 1].count("1") % 2) for n in range(0, len(bits), 2))


@pytest.mark.parametrize(
    "text",
    [
        rows("{0}\t{1}"),
        "x,y\n" + rows("{2},{1}"),
        "input,label\n" + rows("{2},{1}.0"),
        ",input,label\n" + rows('7,"{0}",{1}'),
        "input;target\n" + rows("{0};{1}", running),
        rows('{{"input": "{2}", "label": {1}.0}}'),
        json.dumps([{"input": x.split(), "target": running(x).split()} for x in BITS]),
    ],
)
@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_each_form_gives_the_problems_with_their_answers(tmp_path, text, encoding, end):
    assert read(tmp_path, text.replace("\n", end), encoding=encoding) == (BITS, 3)


@pytest.mark.parametrize("form", ["{2}\n{1}", "{2},{1}", "{1}\t{0}", "{0};{1}"])
@pytest.mark.parametrize("skipping", [False, True])
def test_a_form_that_is_not_guessed_names_a_flag_that_reads_it(tmp_path, form, skipping):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, rows(form), skip_bad_lines=skipping)
    (pattern,) = shlex.split(re.search(r"--pattern=('.*?')", str(refusal.value))[1])
    assert read(tmp_path, rows(form), pattern=pattern) == (BITS, 3)


def test_lines_that_only_look_like_answers_can_be_read_as_problems(tmp_path):
    assert read(tmp_path, "1011\n1\n", pattern="{problem}") == (["1 0 1 1", "1"], 0)
    with pytest.raises(InputError, match="every second line"):
        read(tmp_path, "3 1 2\n1 2 3\n9 4\n4 9\n", "sort")


def test_flip_flop_is_read_as_it_is_published(tmp_path):
    assert read(tmp_path, "w1i0r1\nw0r0w1r1\n", "flip_flop") == (["w 1 i 0 r", "w 0 r 0 w 1 r"], 2)


@pytest.mark.parametrize(
    ("task", "text", "cause"),
    [
        ("parity", "1 0 1\t0\n\t0\n1 1 1\t1\n", "line 2: Its problem is empty"),
        ("parity", "input,label\n101,0\n,0\n", "line 3: Its problem is empty"),
        ("parity", "input,label\n101,\n111,1\n11,0\n", "line 2: It has no answer"),
        ("parity", "input,label\n101,NaN\n111,1\n", "line 2: It gives 'NaN'"),
        ("parity", "input,target\n1 0 1,1 0 0\n", "It gives '1 0 0'"),
        ("flip_flop", "w1i0r0\n", "It gives '0'"),
        ("group", "input,target\n1 2 5,1 4 3\n", "numbers the group's elements"),
        ("modular_expression", "1 + 2 * 3 = 4\n2 + 2 * 2 = 3\n", "from left to right"),
    ],
)
def test_a_refusal_names_the_cause_and_no_flag_that_fails(tmp_path, task, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, text, task)
    assert not re.search("--pattern|problem of copy", str(refusal.value))
