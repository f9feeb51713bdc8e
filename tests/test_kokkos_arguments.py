"""The library as the tool of Kokkos 3.6 and later, which no package has. See stand_ins/kokkos.c."""

import json
import os
from pathlib import Path

import pytest
from harness import CURRENT, environment, shell

PROFILE = "runtime-profile,profile.kokkos,region.count,output.format=json"
CONFIG = f"{PROFILE},output=out.json"
ONCE = {"fill": 1, "fence": 2}


@pytest.fixture
def kokkos(cali):
    def run(*steps, name=None, arguments=None, **settings):
        program = cali.build("../stand_ins/kokkos.c", "-ldl", linked=False)
        env = {**environment({**CURRENT, **settings}), "KOKKOS_TOOLS_LIBS": str(cali.prefix / "lib/libcaliper.so")}
        env |= {"KOKKOS_TOOLS_ARGS": arguments} if arguments else {}
        return shell(name or program, *steps, executable=program, env=env)

    return run


def calls(path="out.json"):
    return {record["path"]: record["Calls"] for record in json.loads(Path(path).read_text()) if record.get("Calls")}


@pytest.mark.parametrize("name", ["./app", "/my  runs/a,b/app", "spot"])
def test_arguments_that_come_twice_give_one_output(kokkos, name):
    done = kokkos(f"init={CONFIG}", "kernel", "finalize", name=name)
    assert (done.stderr, os.listdir(), calls()) == ("", ["out.json"], ONCE)


@pytest.mark.parametrize("start", ["", "placeholder "])
def test_the_variable_has_no_program_before_its_words(kokkos, start):
    done = kokkos("init", "kernel", "finalize", arguments=start + CONFIG)
    assert (done.stderr, os.listdir(), calls()) == ("", ["out.json"], ONCE)


def test_a_recipe_alone_in_the_variable(kokkos):
    assert kokkos("init", "kernel", "finalize", arguments="runtime-report profile.kokkos").stderr.count("fill") == 1
    assert kokkos("init", "finalize", arguments="runtime-reprot").stderr.count("runtime-reprot") == 1


@pytest.mark.parametrize(
    ("config", "output"),
    [
        (CONFIG.replace(",", " "), "out.json"),
        (CONFIG.replace(",", " , ").replace("=", " = "), "out.json"),
        (CONFIG.replace(",", " ( ", 1) + " )", "out.json"),
        (f'{PROFILE},output="my run.json"', "my run.json"),
    ],
)
def test_blanks_in_the_arguments(kokkos, config, output):
    done = kokkos(f"init={config}", "kernel", "finalize")
    assert (done.stderr, os.listdir(), calls(output)) == ("", [output], ONCE)


def test_an_unknown_word_costs_only_itself(kokkos):
    (warning,) = kokkos(f"init={CONFIG},colour", "kernel", "finalize").stderr.splitlines()
    assert "colour" in warning and calls() == ONCE


def test_no_arguments_measure_nothing(kokkos):
    assert kokkos("init", "kernel", "finalize").stderr == "" and os.listdir() == []


def test_beside_the_environments_recipes(kokkos):
    kokkos(f"init={CONFIG}", "kernel", "finalize", CONFIG=f"{PROFILE},output=other.json")
    assert sorted(os.listdir()) == ["other.json", "out.json"] and calls() == calls("other.json") == ONCE


@pytest.mark.parametrize("steps", ["init init kernel finalize kernel finalize", "init kernel finalize " * 2])
def test_two_copies_of_kokkos_share_the_output(kokkos, steps):
    done = kokkos(*[f"init={CONFIG}" if step == "init" else step for step in steps.split()])
    assert (done.stderr, os.listdir(), calls()) == ("", ["out.json"], {"fill": 2, "fence": 4})


def test_kokkos_is_finalized_by_an_exit_handler(kokkos):
    assert kokkos(f"init={CONFIG}", "kernel", "atexit").stderr == "" and calls() == ONCE


def test_kokkos_is_never_finalized(kokkos):
    kokkos(f"init={CONFIG}", "kernel")
    assert (os.listdir(), calls()) == (["out.json"], {"fill": 1})
