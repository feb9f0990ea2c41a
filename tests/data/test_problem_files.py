import contextlib
import csv
import functools
import gzip
import json
import random
import re
import shutil

import pytest

import arith_jax
from arith_jax.data import problem_files
from arith_jax.data.problem_files import ProblemFile, Reading
from tests.cli.test_cli import refusal
from tests.helpers import COPY, ROOT, SMALL, experiment_with, require, slow, train_words

SHARED = ROOT.parent / "shared" / "data" / "problems"
PAIRS = [(1_500, 20), (7, 0), (12, 345)]


@functools.cache
def task_named(name):
    return experiment_with({"task": name, "format.name": "plain"}).task


def read(path, task="add", **reading):
    file = ProblemFile(path, task_named(task), Reading(**reading))
    return [task_named(task).write_problem(entry.problem) for entry in file], file.report


FORMS = {
    "{a}+{b}={c}": "",
    "{a}+{b}": "",
    "  {a} + {b} =  ": "",
    "${a}+{b}={c}$": "",
    "${a}+{b}=": "",
    "{a:05}+{b:05}={c:06}": "",
    "{a:,} + {b:,} = {c:,}": "",
    "{a:,}\N{NO-BREAK SPACE}+ {b:,}": "",
    "{a}+{b}\t{c}": "",
    '"{a:,}+{b}";"{c}"': "",
    "{a},{b},{c}": "",
    "{a}|{b}": "Question\nx|y\n",
    "{a};{b};{c}": "My sums, 2026;;\n;;\nA;B;Answer\n",
    '"{a:,}", {b}, {c}.0,': "sep=,\na, b, RESULT,\n",
    "9\t{b}\t+\t{a}": "id\tOperand 2\top\tOperand_1\n",
    "What is {a} plus {b}?,{c}": "Question,Answer\n",
    "Q: What is {a} plus {b}? A: {c}": "",
    '{{"context": "\\n\\nQ: What is {a} plus {b}?\\n\\nA:", "completion": " {c}"}}': "",
    '{{"a": {a}, "b": {b}, "answer": null}}': "",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_however_it_is_saved(tmp_path, form):
    text = FORMS[form] + "\n\n".join(form.format(a=a, b=b, c=a + b) for a, b in PAIRS)
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        for newline, end in (("\n", ""), ("\r\n", "\n"), ("\r", "\n \n")):
            (tmp_path / "file").write_text(text + end, encoding, newline=newline)
            problems, report = read(tmp_path / "file")
            assert problems == [f"{a}+{b}" for a, b in PAIRS]
            assert report["with_answers"] == 3 * ("{c" in form)


@pytest.mark.parametrize(
    ("task", "text", "expected"),
    [
        ("multiply", "3x4\n3 X 4 = 12\n3\N{MULTIPLICATION SIGN}4\n3*4=", ["3*4"] * 4),
        ("add", "1\u202f500+2\n\uff11\uff0b\uff12", ["1500+2", "1+2"]),
        ("copy", "1 2 2\n122 = 1 2 2", ["1 2 2"] * 2),
        ("reverse", 'Problem,Answer\n"cat, pen","pen, cat"', ["cat, pen"]),
        ("reverse", "cat, pen = pen, cat\ncat, pen", ["cat, pen"] * 2),
    ],
)
def test_other_tasks(tmp_path, task, text, expected):
    (tmp_path / "file").write_text(text, "utf-8")
    assert read(tmp_path / "file", task)[0] == expected


BAD = {
    "2+2=5": "which is '4'",
    "2+two": "Cannot read",
    "2*2": "a problem of multiply",
    "1.500+2": "Cannot read",
    "2\N{SUPERSCRIPT TWO}+2": "Cannot read",
    "12+345,357": "may mark thousands",
    "1.5E+03+2": "scientific notation",
    "1,500,20": "which is '501'",
    '{"context": "1+1"': "not one whole object",
    '{"a": 1, "b": 2, "x": 3}': "they differ",
    "1" * 10_001 + "+1": "past the limit, 10,000",
    "1" * 100_001: "limit of 100,000 characters",
}


@pytest.mark.parametrize("line", BAD, ids=lambda line: line[:20])
def test_a_bad_line_stops_with_its_number_or_is_counted(tmp_path, line):
    (tmp_path / "file").write_text(f"1+1=2\n\n{line}\n3+3", "utf-8")
    with pytest.raises(arith_jax.InputError, match=f"line 3: .*{re.escape(BAD[line])}"):
        read(tmp_path / "file")
    problems, report = read(tmp_path / "file", skip_bad_lines=True)
    assert (problems, report["skipped"], report["skipped_lines"][0]["line"]) == (
        ["1+1", "3+3"],
        1,
        3,
    )


def test_noise_gives_a_clear_error_or_problems(tmp_path):
    rng, pieces, read_some = random.Random(0), [*'12+=,;\t"{}$?: \n\0', "A:", "a,b\n", "1+1"], 0
    for _ in range(2_000):
        text = "".join(rng.choices(pieces, k=rng.randint(0, 9)))
        (tmp_path / "file").write_bytes(text.encode() + rng.randbytes(rng.choice([0, 0, 3])))
        with contextlib.suppress(arith_jax.InputError):
            read_some += bool(read(tmp_path / "file")[0])
    assert 0 < read_some < 1_000


def test_limits_are_refused_before_reading(tmp_path, monkeypatch):
    with (tmp_path / "file").open("wb") as file:
        file.truncate(2**33)
    with pytest.raises(arith_jax.InputError, match="268,435,456 bytes"):
        read(tmp_path / "file")
    monkeypatch.setattr(problem_files, "MAX_LINES", 2)
    (tmp_path / "file").write_text("1+1\n" * 3)
    with pytest.raises(arith_jax.InputError, match="limit of 2 lines"):
        read(tmp_path / "file")


def test_scores_and_answers_equal_asking(cli, workdir, tmp_path, monkeypatch, capsys):
    run, rng = arith_jax.load_run(workdir), random.Random(0)
    pairs = [(rng.randrange(100), rng.randrange(100)) for _ in range(300)]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.csv").write_text("a,b\n" + "".join(f"{a},{b}\n" for a, b in pairs) + "1234,1")
    result = cli("eval", "file", "--workdir=run", "--problems=sums.csv", "--out=out.csv", "--json")
    with (tmp_path / "out.csv").open() as file:
        *rows, wide = csv.DictReader(file)
    answers = run.ask(*(f"{a}+{b}" for a, b in pairs))
    assert [(x["line"], x["model"]) for x in rows] == [
        (str(i), x) for i, x in enumerate(answers, 2)
    ]
    assert result["correct"] == sum(x == str(sum(y)) for x, y in zip(answers, pairs, strict=True))
    assert (result["problems"], result["too_wide"], wide["outcome"]) == (301, 1, "too_wide")
    train = {
        tuple(int("".join(x)) for x in p.operands) for p in run._loaded.experiment.data.splits.train
    }
    assert result["trained_on"] == sum(pair in train for pair in pairs) > 0
    command = "eval file --workdir=run --problems=sums.csv --out=./sums.csv"
    assert "would replace" in refusal(capsys, command)


@pytest.fixture
def shared():
    require(SHARED.is_dir(), "needs ../shared/data/problems")
    return SHARED


def test_other_peoples_files_read_as_they_are(shared):
    names = "527_test_dollar.txt", "four_digit_addition.jsonl", "test_multiplication_1000.txt"
    for path in (shared / name for name in (*names, "test_10000.txt", "train_3digit_10000.txt")):
        task, sign = ("multiply", "*") if "multiplication" in path.name else ("add", "+")
        lines = path.read_text().splitlines()
        expected = [sign.join(re.findall(r"\d+", line)[:2]) for line in lines]
        assert read(path, task)[0] == expected


AWKWARD = {
    "few_shot_prompts.txt": ["512+309", "64+718", "512+309", "27+155", "512+309", "830+46"],
    "array_rows.json": ["1+2", "3+4"],
    "query_response.jsonl": ["364+218", "71+6"],
    "worked_output.jsonl": ["562+79"],
    "table.md": ["12+345"],
    "spaced_digits.txt": ["52+14"],
    "alternating.txt": ["326+57", "48+715", "92+130"],
    "multiline_cell.csv": ["1+2", "5+6"],
    "reversed_answer.txt": "units first: pass --units_first=answer",
    "reversed_all.txt": "units first: pass --units_first=all",
    "continuation.jsonl": "line 2: It gives '999'",
    "op_symbol.csv": "column 'symbol'",
    "three_ops.csv": "column 'num3'",
    "drop_above.txt": "line 1: .* a problem of subtract",
    "lfs_pointer.jsonl": "Git LFS pointer",
    "gold_units_first.jsonl": "units first: pass --units_first=all",
    "spaced_answer.tsv": ["47+38", "9+604"],
    "list_target.json": ["47+38"],
    "addends.csv": "--columns=a=addend1,b=addend2,answer=sum",
    "answer_first.csv": "--columns=a=value_1,b=value_2,answer=result",
    "total_row.csv": "line 4: .* a row of totals",
    "nested.json": "neither a problem",
    "place_tokens.tsv": "'4 10e1 7 10e0 plus 9 10e0",
    **dict.fromkeys(
        ["underscore.txt", "spaced_underscore.csv", "instruction.jsonl", "worded.txt"], "--pattern"
    ),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_published_files_are_read_rightly_or_refused_by_cause(shared, name):
    path, expected = shared.parent / "awkward" / name, AWKWARD[name]
    if isinstance(expected, list):
        assert read(path)[0] == expected
        return
    with pytest.raises(arith_jax.InputError, match=expected) as refused:
        read(path)
    assert "skip_bad_lines" not in str(refused.value)


@pytest.mark.parametrize(
    ("name", "pattern", "expected"),
    [
        ("underscore.txt", "{a}+{b} _{answer}", ["47+38", "9+604", "999+1"]),
        ("spaced_underscore.csv", "{a}+{b},_{answer}", ["47+38", "9+604"]),
        ("instruction.jsonl", "{}: {problem} =", ["47+38"]),
        ("worded.txt", "{}{a}{}{b}{}", ["47+38", "9+604", "12+30", "5+6"]),
    ],
)
def test_a_pattern_reads_any_wording(shared, name, pattern, expected):
    problems, report = read(shared.parent / "awkward" / name, pattern=pattern)
    assert (problems, report["with_answers"]) == (expected, len(expected))


def test_a_pattern_hides_no_number_and_no_wrong_answer(tmp_path, cli, workdir):
    path = tmp_path / "file"
    for text, pattern, cause in [
        ("Add 1, 2 and 3", "{}{a}{}{b}", "does not fit --pattern"),
        ("12 and 5 make 18", "{a} and {b} make {answer}", "which is '17'"),
        ("1+2", "{a}+{answer}", "takes either"),
    ]:
        path.write_text(text)
        with pytest.raises(arith_jax.InputError, match=cause):
            read(path, pattern=pattern)
    path.write_text("12 and 5 make 17")
    flags = f"--workdir={workdir}", f"--problems={path}", "--pattern={a} and {b} make {answer}"
    assert cli("eval", "file", *flags, "--json")["scored"] == 1


@pytest.mark.parametrize(
    ("task", "line"), [("parity", "1011,1"), ("parity", "1 0 1,0"), ("sort", "12 5 7")]
)
def test_a_list_is_never_cut_in_two_ways(tmp_path, task, line):
    (tmp_path / "file").write_text(line)
    with pytest.raises(arith_jax.InputError, match="not one of its symbols"):
        read(tmp_path / "file", task)
    if task == "parity":
        assert read(tmp_path / "file", task, pattern="{problem},{answer}")[1]["with_answers"] == 1


@pytest.mark.parametrize("name", ["gold", "label", "y_true"])
def test_answers_under_any_name_show_a_file_written_units_first(tmp_path, name):
    (tmp_path / "file").write_text(f"id,input,{name}\n1,19+5,42\n2,27+18,54")
    with pytest.raises(arith_jax.InputError, match="--units_first=answer"):
        read(tmp_path / "file")
    (tmp_path / "file").write_text(f"id,input,{name}\n1,19+5,easy\n2,27+18,hard")
    assert read(tmp_path / "file")[1]["ignored_columns"] == ["id", name]


def test_our_own_answers_read_back_when_they_are_negative(tmp_path):
    run = arith_jax.from_function(
        lambda x: ["0"] * len(x), "quickstart", tmp_path, {"task": "subtract"}
    )
    (tmp_path / "file").write_text("1-6\n9-2")
    problems, report = read(run.score_file(tmp_path / "file")["csv"], "subtract")
    assert (problems, report["with_answers"]) == (["1-6", "9-2"], 2)


def test_what_a_reading_reports(shared):
    folder = shared.parent / "awkward"
    assert read(folder / "few_shot_prompts.txt")[1]["duplicates"] == 2
    assert read(folder / "alternating.txt")[1]["with_answers"] == 3
    problems, report = read(folder / "task.json")
    assert (len(problems), problems[1]) == (2, "702+95")
    assert report["columns"] == {"input": "problem", "target": "answer"}
    assert report["ignored_columns"] == ["target_scores"]
    assert read(folder / "three_ops.csv", "add_many")[0] == ["1+2+4"]


def test_units_first_files_read_with_their_flag_and_never_by_skipping(shared):
    path = shared.parent / "awkward" / "reversed_all.txt"
    assert read(path, units_first="all")[0] == ["312+154", "412+35", "58+67", "86+254"]
    assert len(read(shared / "answers_units_first.txt", units_first="answer")[0]) == 200
    for name in (path, shared / "answers_units_first.txt"):
        with pytest.raises(arith_jax.InputError, match="units first"):
            read(name, skip_bad_lines=True)
    with pytest.raises(arith_jax.InputError, match="without --units_first"):
        read(shared / "test_10000.txt", units_first="answer")


def test_columns_can_be_named_and_few_bad_lines_skipped(tmp_path):
    path = tmp_path / "file"
    path.write_text("lhs,rhs,answer,gold,mod\n" + "1,2,9,3,7\n" * 20 + "1,2,9,4,7")
    named = "a=lhs,b=rhs,answer=gold"
    with pytest.raises(arith_jax.InputError, match="column 'mod'"):
        read(path, columns=named)
    with pytest.raises(arith_jax.InputError, match=r"line 22: .* use --skip_bad_lines"):
        read(path, columns=f"{named},ignore=mod")
    path.write_text('a,b,note\n1,2,"open\n3,4,x\n')
    with pytest.raises(arith_jax.InputError, match="line 2: A quote opens"):
        read(path)
    path.write_text("1+2")
    with pytest.raises(arith_jax.InputError, match="no such column"):
        read(path, columns="answer=gold")


@pytest.mark.parametrize(
    "start", [b"PK\x03\x04", b"PAR1", gzip.compress(b"1+2", mtime=0), b"\x89HDF\0"]
)
def test_a_file_that_is_no_text_is_not_quoted(tmp_path, start):
    (tmp_path / "file").write_bytes(start + bytes(range(256)))
    with pytest.raises(arith_jax.InputError, match=r"^[^\\]*not text[^\\]*$"):
        read(tmp_path / "file")


@slow
def test_training_from_files_reports_duplicates_and_overlap(cli, shared, tmp_path):
    train, test = (
        shutil.copy(shared / f"{x}_10000.txt", tmp_path) for x in ("train_3digit", "test")
    )
    own = {"data.train_file": train, "data.test_file": test, "data.digits": 3, "steps": 2}
    own |= {"data.ood_digits": 4, "format.operand_digits": 4}
    words = train_words(tmp_path / "run", SMALL | own)
    data = cli(*words, "--json")["data"]
    assert (data["train_file"]["duplicates"], data["overlap"]) == (10_000 - 9_891, 77)

    (tmp_path / "run" / "result.json").unlink()
    with open(train, "a") as file:
        file.write("1+1=2\n")
    with pytest.raises(arith_jax.InputError, match="have changed"):
        arith_jax.train_run("equivalence_add", tmp_path / "run", SMALL | own)
    shutil.move(train, tmp_path / "moved")
    assert cli(*words, "--json")["data"] == data
    assert arith_jax.load_run(tmp_path / "run").score_file(test)["trained_on"] == 77


@slow
def test_the_model_learns_the_files_problems(cli, tmp_path):
    (tmp_path / "few.jsonl").write_text("\n".join(json.dumps({"input": x}) for x in ("31", "41")))
    cli(*train_words(tmp_path / "run", COPY | {"data.train_file": tmp_path / "few.jsonl"}))
    first, second, unseen = arith_jax.load_run(tmp_path / "run").ask("31", "41", "2789")
    assert (first, second) == ("3 1", "4 1")
    assert unseen != "2 7 8 9"
