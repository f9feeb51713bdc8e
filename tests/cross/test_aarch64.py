"""What is particular to aarch64, and real programs for it. `make cross-tests` runs these under QEMU."""

import csv
import os
import re
from pathlib import Path

import pytest
from harness import CURRENT, EMULATED, environment, read, shell, totals

ROOT = Path(os.environ["EMULATED_ROOT"])
QEMU = ["qemu-aarch64-static", "-L", ROOT]


def test_the_machine_has_the_pages_that_it_is_meant_to(cali):
    said = shell(ROOT / "usr/bin/xz", "--version", env={"LD_SHOW_AUXV": "1"}).stdout
    assert re.search(r"AT_PAGESZ: +(\d+)", said)[1] == ("65536" if EMULATED == "64k" else "4096")


@pytest.mark.parametrize("config", ["runtime-report,region.count", "event-trace,output=run.cali"])
def test_a_mark_asks_the_system_for_nothing(cali, config):
    """QEMU has no vDSO, so reading the system's clock would be a call too."""
    program = cali.build("cross/marks.c")
    calls = shell(*QEMU, "-strace", program, 20000, env=environment({"CONFIG": config})).stderr
    assert calls.count("clock_gettime") < 2000 and calls.count("\n") < 10000


def test_the_generic_timer_keeps_time(cali):
    done = cali.run("cross/marks.c", 1, CONFIG="runtime-report,output=stdout,output.format=csv")
    rows = {row["Path"]: float(row["Time (I)"]) for row in csv.DictReader(done.stdout.splitlines())}
    inner, outer = map(float, done.stderr.split())
    assert 0.99 * inner <= rows["nap"] <= 1.01 * outer


def test_the_thread_words_are_initial_exec(cali):
    assert "R_AARCH64_TLS_TPREL" in shell("readelf", "-rW", cali.prefix / "lib/libcaliper.so").stdout


def test_vectors_of_sve_with_large_pages(cali):
    machine = ["-cpu", "max,pauth-impdef=on", "-p", "65536"]
    done = shell(*QEMU, *machine, cali.build("cross/marks.c"), 1000, env=environment({"CONFIG": "sample-report"}))
    assert "Samples" in done.stderr


def test_hooks_change_the_protection_of_whole_pages(cali):
    """Linux refuses any other address, but QEMU does not."""
    program, variables = cali.build("cross/marks.c", "-Wl,-z,now"), environment({"CONFIG": "runtime-report,io.bytes"})
    calls = shell(*QEMU, "-cpu", "neoverse-n1", "-p", "65536", "-strace", program, env=variables).stderr
    pages = re.findall(r"mprotect\((0x[0-9a-f]+),1,", calls)
    assert pages and not [page for page in pages if int(page, 16) % 65536]


def test_xz_with_threads(cali):
    Path("text").write_text(" ".join(str(number * number % 9973) for number in range(60000)))
    command = [ROOT / "usr/bin/xz", "-T2", "--block-size=65536", "-k", "text"]
    shell(*command)
    alone = Path("text.xz").rename("alone.xz").read_bytes()
    assert "liblzma" in cali.launch("--", *command).stderr
    assert Path("text.xz").read_bytes() == alone


def test_the_bytes_that_awk_writes(cali):
    script = 'BEGIN { for (i = 0; i < 3000; i++) printf "%d %g\\n", i, i / 7 > "out" }'
    cali.launch("--", ROOT / "usr/bin/gawk", script, CONFIG="runtime-profile,io.bytes,output=run.cali", **CURRENT)
    assert sum(totals(read("run.cali")[0], "io.region", "sum#ibw.bytes").values()) == Path("out").stat().st_size
