"""An output with the name of a page is one, in every tool that can make it."""

import os
from pathlib import Path

import pytest
from harness import shell, write_profile
from mpis import LOCAL
from pages import PROFILE, data_of
from playwright.sync_api import expect
from pytest import approx


def totals(path):
    data = data_of(path)
    return dict(zip(data["names"], data["total"], strict=True))


def column(path, title):
    data = data_of(path)
    (values,) = [other["values"] for other in data["others"] if other["title"] == title]
    return {name: value for name, value in zip(data["names"], values, strict=True) if value is not None}


@pytest.mark.parametrize("tool", ["cali-query", "cali-export", "cali-diff"])
def test_the_name_chooses_the_format(cali, tool):
    inputs = [write_profile("run.cali", PROFILE)] * (2 if tool == "cali-diff" else 1)
    for name in ["a.html", "b.HTML", "c.Htm"]:
        shell(cali.tool(tool), "-o", name, *inputs)
        assert totals(name)["solve"] == 6


def test_a_format_that_is_given_goes_first(cali):
    write_profile("run.cali", PROFILE)
    for flags in [["-j"], ["-q", "format json"]]:
        cali.query(*flags, "-o", "out.html", "run.cali")
        assert Path("out.html").read_text().startswith("[")
    cali.query("-o", "html", "run.cali")
    assert Path("html").read_text().startswith("__rec=")
    assert cali.export("--to", "html", "run.cali").stdout.startswith("<!DOCTYPE")


@pytest.mark.parametrize("words", ["cali-stat -o", "cali2traceevent -o", "cali2traceevent"])
def test_a_tool_that_makes_no_page_names_one_that_does(cali, words):
    tool, *flags = words.split()
    done = shell(cali.tool(tool), write_profile("run.cali", PROFILE), *flags, "out.html", status=2)
    assert "cali-query -o out.html" in done.stderr and os.listdir() == ["run.cali"]


@pytest.mark.alone
def test_the_launchers_page_has_regions_and_call_stacks(cali, page):
    cali.launch("-o", "page.html", "-f", "json", "--", cali.build("paged.c"))
    assert sorted(os.listdir()) == ["page.cali", "page.html", "page_results.json"]
    assert column("page.html", "Calls") == {"waiting": 2, "brief": 1}
    assert totals("page.html")["waiting"] == approx(column("page.html", "Region's time")["waiting"], rel=0.3)
    page.load("#search=nap")
    names = page.names.all_text_contents()
    assert (names[0], names[-2:]) == ("waiting", ["main", "nap"])
    expect(page.locator("#legend .name")).to_have_text(["region", "function"])


@pytest.mark.alone
def test_the_launcher_adds_up_the_processes_of_a_program_without_marks(cali):
    program = cali.build("paged.c", "-DUNMARKED", linked=False)
    done = cali.launch("-o", "%tag%.htm", "--", "sh", "-c", f"{program} & {program}; wait")
    naps = sum(map(float, done.stdout.split()))
    assert totals("sh.htm")["nap"] == approx(naps, rel=0.25) and sorted(os.listdir()) == ["sh.cali", "sh.htm"]
    assert "3 processes" in data_of("sh.htm")["notes"][0]


def test_a_run_without_samples_has_a_page(cali):
    cali.launch("-o", "short.html", "--", "true")
    assert data_of("short.html")["title"].startswith("true")
    cali.launch("-o", "static.html", "--", cali.build("paged.c", "-DUNMARKED", "-static", linked=False))
    assert "no samples" in data_of("static.html")["warnings"][0]


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_ranks_make_one_page_however_they_are_started(cali, mpi):
    launcher = [cali.tool("cali-run"), "-o", "job.html", "--"]
    for wrapper in [[], ["sh", "-c", '"$@"; true', "sh"]]:
        mpi.launch(2, *launcher, *wrapper, mpi.build("life.c"), "plain")
        assert sorted(os.listdir()) == ["job.cali", "job.html"]
        assert "mean over 2 ranks" in data_of("job.html")["notes"][0]
        assert column("job.html", "Calls")["step"] == 1.5


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_the_files_of_ranks_that_could_not_meet_make_a_page(cali, mpi):
    mpi.run(2, "life.c", "after", "spot,output=run.cali,region.count,timeseries,timeseries.iteration_interval=1")
    cali.query("-o", "met.html", "run.cali")
    cali.query("--merge", "-o", "merged.html", *Path().glob("*of2.cali"))
    data = data_of("merged.html")
    assert totals("merged.html")["step"] == approx(totals("met.html")["step"], rel=0.01)
    assert {data["spread"][end][data["names"].index("odd")] for end in ("leastRank", "greatestRank")} == {0, 1}
    mpi.launch(2, cali.tool("mpi-caliquery"), "-o", "parallel.html", write_profile("other.cali", PROFILE))
    assert totals("parallel.html")["solve"] == 6


@pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
def test_jobs_of_different_sizes_are_each_the_mean_of_their_own_ranks(cali, mpi):
    script = "; ".join(f"mpirun.mpich -launcher fork -n {ranks} {mpi.build('life.c')} plain" for ranks in (1, 2))
    cali.launch("-o", "job.html", "--", "sh", "-c", script, env=LOCAL)
    assert column("job.html", "Calls")["step"] == 1 + 1.5
