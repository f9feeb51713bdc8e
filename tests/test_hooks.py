"""The services that hook calls, and that the program cannot tell. See programs/hooked.c."""

import shutil
from pathlib import Path

import pytest
from harness import CURRENT, matching, read, row, totals

ALL = "spot(output=run.cali,io.bytes,alloc.stats,main_thread_only),sample-profile(callpath,sample.frequency=1000)"
LINKS = {
    "lazy": ["-Wl,-z,lazy"],
    "full-relro": ["-Wl,-z,now,-z,relro"],
    "no-plt": ["-fno-plt"],
    "no-pie": ["-no-pie", "-fno-pie"],
    "fortified": ["-O2", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"],
    "static": ["-l:libcaliper.a", "-Wl,--as-needed", "-lm"],
}


def run(cali, link="lazy", **settings):
    flags = [] if link in ("no-pie", "static") else LINKS[link]
    plugin = cali.build("hooked.c", "-DPLUGIN", "-shared", "-fPIC", *flags, linked=False)
    shutil.copy(plugin, cali.folder / "libhooked_plugin.so")
    return cali.run("hooked.c", flags=[*LINKS[link], "-Wl,-rpath,$ORIGIN"], **CURRENT, **settings)


@pytest.mark.parametrize("link", LINKS)
def test_the_program_sees_the_same_and_its_bytes_are_counted(cali, link):
    plain, hooked = run(cali, link), run(cali, link, CONFIG=ALL)
    assert "errno 9" in plain.stdout and "cleanup" in plain.stdout
    assert (hooked.stdout, hooked.stderr) == (plain.stdout, "")
    records = read("run.cali")[0]
    written, got = (totals(records, "region", f"sum#sum#{name}.bytes") for name in ("ibw", "ibr"))
    assert (written["descriptors"], got["descriptors"]) == (1000 + 200 + 70, 500 + 50 + 70)
    assert written["streams"] == got["streams"] == 20 + 12 + 800
    assert written["library"] == 20
    assert set(totals(matching(records, "region"), "region", "sum#sum#rc.count").values()) == {1}


@pytest.mark.parametrize("link", LINKS)
def test_each_allocator_is_seen(cali, link):
    run(cali, link, SERVICES_ENABLE="alloc,sysalloc,trace,recorder", RECORDER_FILENAME="run.cali")
    records = read("run.cali")[0]
    sizes = [
        (r["mem.alloc"], int(r["alloc.total_size"])) for r in matching(records, "mem.alloc", where={"region": "heap"})
    ]
    after_failure = ("malloc", 1000)
    aligned = [("aligned_alloc", 4096), ("memalign", 904), ("posix_memalign", 7000)]
    assert sizes == [("malloc", 1000), after_failure, ("realloc", 3000), ("calloc", 2000), *aligned]
    assert totals(records, "region", "alloc.total_size")["heap"] == 0
    assert len(matching(records, where={"region": "library", "alloc.total_size": "5555"})) == 2


def test_a_call_has_its_file_system(cali):
    run(cali, CONFIG="event-trace,trace.io,output=run.cali")
    (first,) = matching(read("run.cali")[0], where={"io.bytes.written": "1000", "io.region": "write"})
    mount = next(folder for folder in [Path.cwd(), *Path.cwd().parents] if folder.is_mount())
    assert first["io.mount.point"] == str(mount)
    assert f" {mount} {first['io.filesystem']} " in Path("/proc/mounts").read_text()


def test_bandwidth_is_bytes_over_the_time_of_the_calls(cali):
    run(cali, CONFIG="runtime-profile(output=run.cali,io.write.bandwidth)")
    (writes,) = matching(read("run.cali")[0], where={"region": "descriptors", "io.region": "write"})
    bits = 8 * float(writes["sum#ibw.bytes"])
    assert float(writes["ratio#ibw.bytes/ibw.time"]) == pytest.approx(
        bits / float(writes["sum#sum#time.duration"]) / 1e6
    )


def test_a_channel_that_did_not_ask_sees_no_call(cali):
    run(cali, CONFIG="event-trace(output=plain.cali),event-trace(output=io.cali,trace.io,sampling)")
    assert len(read("plain.cali")[0]) == 10 and matching(read("io.cali")[0], "io.region")


def test_thread_trace(cali):
    records = cali.records("threads.cpp", CONFIG_PROFILE="thread-trace")
    ends = matching(records, "event.end#function")
    is_main = {r["depth"]: r["pthread.is_master"] for r in ends}
    assert is_main == {"0": "true", "6": "false", "18": "false", "27": "false"}
    assert len(matching(ends, "pthread.id")) == len(matching(records, "event.set#pthread.id")) == 4


def test_main_thread_only(cali):
    report = cali.run("threads.cpp", CONFIG="runtime-report,main_thread_only").stderr
    assert row(report, "main") and "dive" not in report


def test_a_jump_out_of_a_write_costs_no_region(cali):
    assert row(cali.run("corners.c", "jump", CONFIG="runtime-report,io.bytes,region.count").stderr, "round").count(50)
