"""Where the call path of a mark, a hook or a sample ends. The numbers of skipped frames are LLNL Caliper 2.14's."""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import HERE, ROOT, environment, matching, read, shell

SOURCES = HERE / "programs/paths"
FUNCTIONS = "source.function#callpath.address"
OF_C = {"region": 2, "function": 2, "phase": 2, "communication": 2, "statement": 2, "loop": 4, "snapshot": 1}
OF_CPP = {"function_guard": 2, "scope": 2, "loop_guard": 4, "annotation": 3, "value_guard": 2, "runtime": 3}
SNAPSHOTS = {"marks.c": OF_C, "marks.cpp": OF_C | OF_CPP, "marks.f90": {"region": 2, "loop": 4}}
HOOKS = {"services": "sysalloc,alloc", "ALLOC_TRACK_ALLOCATIONS": "true"}
SAMPLES = {"services": "sampler", "SAMPLER_FREQUENCY": "1000"}


def build(cali, source, command):
    compiler, *flags = command.split()
    return cali.build(f"paths/{source}", *flags, compiler=compiler)


def records(program, *arguments, services="event", **settings):
    settings |= {"SERVICES_ENABLE": f"{services},callpath,symbollookup,trace,recorder", "RECORDER_FILENAME": "run.cali"}
    shell(program, *arguments, env=environment({"CALLPATH_USE_NAME": "true", **settings}))
    return matching(read("run.cali")[0], FUNCTIONS)


def ends(found):
    """How many paths have each list of functions inside main, joined by /."""
    return Counter("/".join(r[FUNCTIONS][r[FUNCTIONS].index("main") + 1 :]) for r in found if "main" in r[FUNCTIONS])


def expected(source):
    return {f"with_{name}": count for name, count in SNAPSHOTS[source].items()}


@pytest.mark.parametrize(
    ("source", "command"),
    [
        ("marks.c", "gcc -O0"),
        ("marks.c", "gcc -O2 -g1"),
        ("marks.c", "clang -O2 -g0"),
        ("marks.cpp", "g++ -O0"),
        ("marks.cpp", "g++ -O2 -g1 -fno-exceptions"),
        ("marks.cpp", "clang++ -O0 -g0"),
        ("marks.cpp", "clang++ -O2 -gline-tables-only"),
        ("marks.cpp", "g++ -O0 -l:libcaliper.a"),
    ],
)
def test_a_marks_path_ends_in_its_function(cali, source, command):
    program = build(cali, source, command)
    found = records(program)
    assert ends(found) == expected(source)
    for record in found:
        assert record["callpath.regname"] == record[FUNCTIONS]
        assert len(record["callpath.address"]) == len(record[FUNCTIONS])
        if "-g0" not in command:
            file, line = record["source.file#callpath.address"][-1], record["source.line#callpath.address"][-1]
            assert Path(file).parent == SOURCES and record["sourceloc#callpath.address"][-1] == f"{file}:{line}"
    assert ends(records(program, CALLPATH_SKIP_FRAMES="2")) == expected(source)
    deep = Counter(expected(source)) - Counter(with_snapshot=1, with_runtime=3)
    assert ends(records(program, CALLPATH_SKIP_FRAMES="4")) - Counter({"": 3}) == deep


def test_a_marks_line_is_that_of_the_macro(cali):
    lines = (SOURCES / "marks.h").read_text().splitlines()
    found = records(build(cali, "marks.c", "gcc -O2 -g1"))
    marks = [lines[int(r["source.line#callpath.address"][-1]) - 1].strip() for r in found[:2]]
    assert marks == ['CALI_MARK_BEGIN("sweep");', 'CALI_MARK_END("sweep");']


@pytest.mark.parametrize("command", ["g++ -O0", "g++ -O2 -g1 -fno-exceptions"])
def test_frames_beyond_the_librarys_four_are_the_programs(cali, command):
    program = build(cali, "marks.cpp", command)

    def lost(skipped):
        """How many frames each snapshot lacks, by the function that took it."""
        counts = {}
        for whole, cut in zip(records(program), records(program, CALLPATH_SKIP_FRAMES=skipped), strict=True):
            counts.setdefault(whole[FUNCTIONS][-1], []).append(len(whole[FUNCTIONS]) - len(cut[FUNCTIONS]))
        return counts

    at_five = lost("5")
    assert at_five["with_region"] == at_five["with_function_guard"] == at_five["with_scope"] == [1, 1]
    # LLNL Caliper has a fifth frame where these take a value, three for cali::Caliper and two for a snapshot.
    assert at_five["with_loop_guard"] == [1, 0, 1, 1] and at_five["with_annotation"] == [0, 0, 1]
    assert at_five["with_value_guard"] == [0, 1] and at_five["with_snapshot"] == [3]
    assert at_five["with_runtime"] == [2, 2, 2]
    assert not records(program, CALLPATH_SKIP_FRAMES="100")


def test_the_librarys_frames_on_request(cali):
    program, shown = build(cali, "marks.c", "gcc -O0"), {"CALLPATH_SKIP_INTERNAL": "false"}

    def in_library(skipped):
        first = records(program, CALLPATH_SKIP_FRAMES=skipped, **shown)[0]
        return len(first["callpath.address"]) - first[FUNCTIONS].index("with_region") - 1

    assert in_library("0") > 1 and (in_library("3"), in_library("4")) == (1, 0)


@pytest.mark.parametrize("flags", ["-O2", f"-O0 {ROOT}/caliper-fortran/caliper_mod.f90"], ids=["installed", "own"])
def test_fortran_has_a_fifth_frame(cali, flags):
    program = build(cali, "marks.f90", f"gfortran {flags}")

    def innermost(skipped):
        return Counter(r[FUNCTIONS][-1] for r in records(program, CALLPATH_SKIP_FRAMES=skipped))

    assert innermost("0") == innermost("5") == expected("marks.f90")
    assert not [name for name in innermost("6") if re.search("with_|cali", name)]


def test_a_hooks_path_ends_in_the_caller(cali):
    program = build(cali, "marks.cpp", "g++ -O0")
    paths = ends(records(program, "hook", **HOOKS))
    # An annotation's long name is allocated by std::string, for the headers.
    assert paths.pop("with_block") == 2 and set(paths) == {"with_value_guard"}
    assert ends(records(program, "hook", CALLPATH_SKIP_FRAMES="4", **HOOKS))["with_block"] == 2
    assert "with_block" not in ends(records(program, "hook", CALLPATH_SKIP_FRAMES="5", **HOOKS))


@pytest.mark.alone
@pytest.mark.parametrize("command", ["g++ -O0", "clang++ -O2 -gline-tables-only"])
def test_samples_in_the_headers_are_the_librarys(cali, command):
    found = records(build(cali, "marks.cpp", command), "spin", **SAMPLES)
    paths = ends(found)
    inside = {path: count for path, count in paths.items() if path.startswith("with_value_guard/")}
    assert inside["with_value_guard/(caliper)"] > 0.7 * paths.total()
    assert not [path for path in inside if re.search(r"cali[_:]|std::|\.h:", path)]
    assert not [r for r in found if "Annotation.h" in r["source.function#cali.sampler.pc"]]


@pytest.mark.alone
def test_a_samples_skipped_frames_start_at_the_sample(cali):
    found = records(cali.build("shares.cpp"), "regions", CALLPATH_SKIP_FRAMES="1", **SAMPLES)
    heavy = matching(found, where={"source.function#cali.sampler.pc": "physics::heavy(int)"})
    assert heavy and {r[FUNCTIONS][-1] for r in heavy} == {"main"}


@pytest.mark.alone
@pytest.mark.parametrize("command", ["g++ -O0", "clang++ -O2 -gline-tables-only"])
def test_the_programs_own_folder_and_namespace_stay_its_own(cali, command):
    program = build(cali, "neighbours.cpp", command)
    marks = [r[FUNCTIONS][-1] for r in records(program)]
    assert len(marks) == 4 and all("timed_kernel" in name for name in marks[:2])
    assert all("solve" in name for name in marks[2:])
    sampled = " ".join(r["source.function#cali.sampler.pc"] for r in records(program, **SAMPLES))
    assert "timed_kernel" in sampled and "solve" in sampled


@pytest.mark.alone
@pytest.mark.parametrize("command", ["g++ -O0", "clang++ -O2 -gline-tables-only"])
def test_a_callback_inside_a_mark_stays_the_programs(cali, command):
    found = records(build(cali, "neighbours.cpp", f"{command} -DCALLBACK"), **SAMPLES)
    inside = [r[FUNCTIONS] for r in found if "on_begin" in r["source.function#cali.sampler.pc"]]
    assert inside and all("on_begin" in path[-1] and "main" in path for path in inside)


def code_of_headers():
    """The lists that services/src/code/headers.rs should have."""
    folder, lists = ROOT / "caliper-c/include/caliper", {"HEADERS": set(), "NAMES": set()}
    calling_back = ("reader/", "AnnotationBinding.h", "CaliperService.h", "ChannelEvents.h", "callback.hpp")
    of_class, of_function = r"(?:class|struct) (\w+)[^;\n]*", r"\w[^(\n]* (\w+)\((?:[^;\n]*\)(?: noexcept)?|.*\})"
    definition = rf"^(?:template <.*?>\s)?(?:{of_class}|{of_function})$"
    for header in folder.rglob("*.h*"):
        name, found = str(header.relative_to(folder)), re.findall(definition, header.read_text(), re.M)
        if not name.startswith(calling_back) and any(function or "cali_" not in type for type, function in found):
            lists["HEADERS"].add(name)
            lists["NAMES"] |= {word for pair in found for word in pair if word and "cali_" not in word}
    inlined = [file.name for file in (ROOT / "caliper/src").glob("*.rs") if "#[inline" in file.read_text()]
    return {**lists, "OF_CRATE": set(inlined)}


def test_the_code_of_the_headers_is_known_by_name():
    source = (ROOT / "services/src/code/headers.rs").read_text()
    for name, words in code_of_headers().items():
        assert set(re.search(rf'const {name}: &str =\s*"(.*?)"', source, re.S)[1].replace("\\", "").split()) == words
