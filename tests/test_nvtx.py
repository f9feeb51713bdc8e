"""NVTX's ranges end whichever way they began. See programs/nvtx_payloads.c."""

import json
from collections import Counter

import pytest
from gpus import NVIDIA_HEADERS
from harness import CURRENT, table

PROFILE = "runtime-profile(region.count,output=stdout,output.format=json)"


@pytest.fixture
def program(cali):
    return cali.build("nvtx_payloads.c", "-isystem", str(NVIDIA_HEADERS), linked=False)


def calls(done):
    return {record["path"]: record["Calls"] for record in json.loads(done.stdout) if record.get("Calls")}


def profile(cali, program, scenario):
    done = cali.launch("--config", PROFILE, "--", program, scenario, **CURRENT)
    assert done.stderr == ""
    return calls(done)


@pytest.mark.parametrize("library", ["none", "shared", "static"])
def test_a_range_of_nccl_ends_with_its_payload(cali, program, library):
    flags = ["-isystem", str(NVIDIA_HEADERS), "-Wl,-u,cali_init,--no-as-needed"]
    if library == "shared":
        program = cali.build("nvtx_payloads.c", *flags)
    elif library == "static":
        flags += [f"-L{cali.prefix}/lib", "-l:libcaliper.a", "-ldl", "-lm"]
        program = cali.build("nvtx_payloads.c", *flags, linked=False)
    assert profile(cali, program, "nccl") == {"ncclCommInitRank": 1, "step": 1, "step/ncclAllReduce": 1}


def test_each_way_to_begin_with_each_way_to_end(cali, program):
    cali.launch("--marker-trace", "-o", "out", "-f", "csv", "--", program, "pairs")
    assert Counter(line["Function"] for line in table("out_marker_api_trace.csv")) == {"pushed": 19, "started": 19}


def test_a_payload_names_its_event(cali, program):
    named = dict.fromkeys(["bare", "fixed", "packed", "Größe", "varying", "nested", "last"], 1)
    assert profile(cali, program, "messages") == {**named, "(unnamed)": 5}


@pytest.mark.parametrize(("scenario", "outer"), [("exits", "run"), ("thread-ends", "worker")])
def test_ranges_in_exit_handlers_and_destructors(cali, program, scenario, outer):
    assert profile(cali, program, scenario) == {outer: 1, "ncclCommDestroy": 1}


def test_the_calls_of_an_operator_of_pytorch_are_one_region(cali, program):
    assert profile(cali, program, "emits") == {"aten::mm": 2, "pass, seq = 1": 1, "odd, op_id = ": 1}


def test_what_is_not_served_costs_only_itself(cali, program):
    done = cali.launch("--config", PROFILE, "--", program, "others", **CURRENT)
    (warning,) = done.stderr.splitlines()
    assert "deferred events" in warning and calls(done) == {"after": 1}
