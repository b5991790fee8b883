"""Bad input is status 2 before any work, with one message that gives the location and the cause."""

import shutil

import h5py
import pytest

HEAT = """\
-domain   "x = 0..1"
-time     "t = 0..1"
-equation "u_t = u_xx"
-initial  "u = sin(pi*x)"
-boundary "all: u = 0"
"""


def assert_rejected(pdeml, problem, options, *expected, ranks=1, output="out/result"):
    before = set(pdeml.directory.rglob("*.*"))
    result = pdeml(problem, options, ranks=ranks, output=output, status=2)
    assert result.stdout == ""
    assert result.stderr.startswith("pdeml: ") and result.stderr.count("\n") == 1, result.stderr
    for fragment in expected:
        assert fragment in result.stderr
    assert {path.name for path in set(pdeml.directory.rglob("*.*")) - before} <= {"input.petsc"}


def make_case(name, problem, options, *expected):
    return pytest.param(problem, options, expected, id=name)


ON_SEVERAL_RANKS = [
    make_case("unknown option", HEAT + "  -tolerence 1e-3\n", "", "input.petsc:6:3: ", "did you mean -tolerance?"),
    make_case("misspelt petsc option", HEAT, "-tao_typ lmvm", "command line: -tao_typ lmvm", "did you mean -tao_type?"),
    make_case("bad petsc value", HEAT + "-tao_type nonsense\n", "", "input.petsc:6:1: -tao_type nonsense"),
    make_case("misspelt name", HEAT.replace("sin(", "sinn("), "", "input.petsc:4:16: ", "sin"),
    make_case("no initial condition", HEAT.replace("-initial", "#"), "", "input.petsc:", "-initial"),
    make_case("no boundary condition", HEAT.replace("all", "x = 0"), "", "input.petsc:", "x = 1"),
    make_case("boundary selects nothing", HEAT + '-boundary "x = 2: u = 1"\n', "", "input.petsc:6:", "select"),
    make_case("empty axis", HEAT.replace("x = 0..1", "x = 1..1"), "", "input.petsc:1:", "empty"),
    make_case("degree too low", HEAT + "-spline_degree 1\n", "", "input.petsc:6:1: -spline_degree 1"),
    make_case("mesh too large", HEAT, "-spline_cells 1000000 -windows 1", "-spline_cells", "memory"),
    make_case("no such file", None, "-opt missing.petsc", "missing.petsc: cannot be read: No such file"),
    make_case("open quote", HEAT.replace('u_xx"', "u_xx"), "", "input.petsc:3:11: ", "never closed"),
]

ON_ONE_RANK = [
    make_case("nothing", None, "", "-opt FILE"),
    make_case("bare file name", None, "heat.petsc", "'heat.petsc'", "after -opt"),
    make_case("two inputs", HEAT + "-opt other.petsc\n", "", "input.petsc:6:1: ", "only one input"),
    make_case("utf-16", HEAT.encode("utf-16"), "", "UTF-16", "save it as UTF-8"),
    make_case(
        "curly quote", HEAT.replace('"t = 0..1"', "\u201ct = 0..1\u201d"), "", "input.petsc:2:11: \u201c is a curly"
    ),
    make_case("curly closing quote", HEAT.replace('u_xx"', "u_xx\u201d"), "", "input.petsc:3:22: \u201d is a curly"),
    make_case("typeset dash", HEAT.replace("-time", "\u2013time"), "", "input.petsc:2:1: \u2013 is a typographic dash"),
    make_case("typeset dash on the command line", HEAT, "-quiet yes \u2014check", "\u2014 is a typographic dash"),
    make_case(
        "typeset dash after a value", HEAT + "-walltime 5 \u2013quiet\n", "", ":6:1: ", "\u2013 is a typographic dash"
    ),
    make_case("minus sign for petsc", HEAT + "-tao_gatol 1e\u22128\n", "", ":6:1: ", "\u2212 is a typographic dash"),
    make_case("curly quotes on the command line", HEAT, "-method \u2018fem\u2019", "\u2018 is a curly quote"),
    make_case("two files joined", HEAT + "\ufeff-quiet\n", "", "input.petsc:6:1: U+FEFF is a byte-order mark"),
    make_case("invisible in a name", HEAT + "-quiet\u200b\n", "", "input.petsc:6:1: ", "U+200B is an invisible"),
    make_case("endless input", None, "-opt /dev/zero", "/dev/zero: ", "not text"),
    make_case("a directory as input", None, "-opt .", "cannot be read: Is a directory"),
    make_case("missing backslash", HEAT.replace('"u_t = u_xx"', "u_t =\n  u_xx"), "", "input.petsc:4:3: ", "'u_xx'"),
    make_case("fault in a continued line", HEAT.replace("= u_xx", "= \\\n\tu_xx + k"), "", "input.petsc:4:9: "),
    make_case("misspelt statement", HEAT.replace("-equation", "-equaton"), "", ":3:1: ", "did you mean -equation?"),
    make_case("misspelt method option", HEAT, "-spline_degre 3", "did you mean -spline_degree?"),
    make_case("equals sign", HEAT, "--tolerance=1e-3", "put a space"),
    make_case("option of another solver", HEAT, "-snes_rtol 1e-3", "nothing in this run uses"),
    make_case("petsc integer", HEAT, "-tao_max_it many", "command line: -tao_max_it many"),
    make_case("misspelt method", HEAT, "-method splines", "did you mean spline?"),
    make_case("no value", HEAT, "-walltime -check", "-walltime: a value is missing"),
    make_case("not a number", HEAT, "-tolerance 1e-3x", "'1e-3x' is not a number"),
    make_case("negative", HEAT, "-walltime -5", "-walltime -5: ", "must be positive"),
    make_case("not an integer", HEAT, "-output_grid 10.5", "not an integer"),
    make_case("too many values", HEAT, "-output_grid 10,10", "expected one value"),
    make_case("time outside", HEAT, "-output_times 0.5,2", "t = 2 is outside 0..1"),
    make_case("slice of no axis", HEAT, "-output_slice y=0", "no axis 'y'"),
    make_case("grid too large", HEAT, "-output_grid 1e7 -output_times 10000 -exact u=0", "needs 2.4e+03 GB"),
]


@pytest.mark.parametrize(("problem", "options", "expected"), ON_SEVERAL_RANKS)
def test_one_message_from_three_ranks(pdeml, problem, options, expected):
    assert_rejected(pdeml, problem, options, *expected, ranks=3)


@pytest.mark.parametrize(("problem", "options", "expected"), ON_ONE_RANK)
def test_options(pdeml, problem, options, expected):
    assert_rejected(pdeml, problem, options, *expected)


TABLES = {
    "x,t\n0,0\n\n1.00001,0\n": "p.csv:4: x = 1.00001 is outside",
    "x,time\n0,0\n": "p.csv:1: no column is named t",
    "x,T\n0,0\n": "p.csv:1: no column is named t",
    "x,t,x\n0,0,1\n": "p.csv:1: two columns are named x",
    "x,t\n": "no rows",
    "x,t\n0,nan\n": "p.csv:2: 'nan' in column t is not a number",
    "x,t\n0\n": "p.csv:2: column t is empty",
    "x,t\n0,5,0,5\n": "p.csv:2: this row has 4 cells",
    "x;t\n0;1,000\n": "p.csv:2: '1,000' in column t has a comma that could mark decimals or thousands",
    'x,t,name\n0,0,"a\n1,1,b\n': "p.csv:2: a quote in this row is never closed",
}


@pytest.mark.parametrize(("table", "expected"), TABLES.items())
def test_points(pdeml, table, expected):
    (pdeml.directory / "p.csv").write_text(table)
    problem = HEAT.replace('"u', '"T').replace(" u", " T") + "-fields T\n"
    assert_rejected(pdeml, problem, "-probe p.csv", expected, ranks=3 if "outside" in expected else 1)


def test_the_size_of_an_input(pdeml):
    largest = HEAT.ljust(16_000_000, "#")
    assert "u_xx" in pdeml(largest, "-check").stdout
    assert_rejected(pdeml, largest + "#", "", "input.petsc: the file is too large", "at most 16 MB")
    endless = pdeml(None, "-opt /dev/stdin", wrapper=["sh", "-c", 'yes "#" 2>&- | "$@"', "sh"], status=2)
    assert "at most 16 MB" in endless.stderr


@pytest.mark.parametrize("option", ["-probe", "-mesh"])
def test_the_size_of_other_files(pdeml, option):
    with (pdeml.directory / "sparse").open("wb") as file:
        file.truncate(1_000_000_001)
    assert_rejected(pdeml, HEAT, f"{option} sparse", "sparse: the file is too large", "at most 1000 MB")


def test_a_table_just_too_large(pdeml):
    rows = "".join(f"{x},{t},1\n" for x in range(101) for t in range(9901))
    (pdeml.directory / "k.csv").write_text("x,t,k\n" + rows)
    assert_rejected(
        pdeml, HEAT.replace("u_xx", "k(x, t)*u_xx") + "-table k(x, t) = k.csv\n", "", "1000000 values at most"
    )


def test_an_output_that_cannot_be_written(pdeml):
    (pdeml.directory / "plain").write_text("")
    assert_rejected(pdeml, HEAT, "", "cannot create the directory plain", ranks=3, output="plain/result")
    (pdeml.directory / "result.json").mkdir()
    assert_rejected(pdeml, HEAT, "", "result.json is a directory", output="result")


def test_an_output_that_would_replace_the_points(pdeml):
    (pdeml.directory / "p.csv").write_text("x,t\n0,0\n")
    assert_rejected(pdeml, HEAT, "-probe p.csv", "would replace p.csv", output="./p")
    assert (pdeml.directory / "p.csv").read_text() == "x,t\n0,0\n"


@pytest.fixture(scope="module")
def solved(shared_pdeml):
    return shared_pdeml(HEAT, "-tolerance 1e-2").path("h5")


@pytest.fixture
def stored(pdeml, solved):
    return shutil.copy(solved, pdeml.directory / "old.h5")


def test_load_keeps_its_file_and_its_problem(pdeml, stored, solved):
    assert_rejected(pdeml, None, "-load old.h5 -output_grid 5", "would replace old.h5", output="old")
    assert_rejected(pdeml, None, "-load old.h5 -let a=1", "-let a=1: -load takes the problem from its file")
    assert stored.read_bytes() == solved.read_bytes()


def test_load_of_a_truncated_file(pdeml, stored):
    stored.write_bytes(stored.read_bytes()[:5000])
    assert_rejected(pdeml, None, "-load old.h5", "-load old.h5: ", "truncated", ranks=3)


def test_load_of_other_files(pdeml, stored):
    with h5py.File(stored, "a") as file:
        del file["model"]
    assert_rejected(pdeml, None, "-load old.h5", "cannot read model", ranks=3)
    with h5py.File(stored, "a") as file:
        file.attrs["pdeml_format"] = [99]
    assert_rejected(pdeml, None, "-load old.h5", "format 99, from a newer pdeml")
    h5py.File(stored, "w").close()
    assert_rejected(pdeml, None, "-load old.h5", "not a result of pdeml")
    stored.write_text(HEAT)
    assert_rejected(pdeml, None, "-load old.h5", "cannot open it as HDF5")
