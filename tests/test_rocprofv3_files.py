"""cali-export on CSV files with rocprofv3's layouts."""

import json
from pathlib import Path

import pytest
from harness import table
from timeline_readers import ctf_events, perfetto_rows

API = '"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
SIZES = '"Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z"\n'
KERNEL = '"Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp"'
COPY = '"Source_Agent_Id","Destination_Agent_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
SHARED = {
    "hsa_api": API + '"HSA_AMD_EXT_API","hsa_amd_signal_create",40,41,3,2000,3000\n',
    "marker_api": API + '"MARKER_CORE_API","step",40,41,1,1000,9000\n"MARKER_CORE_API","late",40,41,9,8000,9500\n',
}
LAYOUTS = {
    2024: {
        "hip_api": API + '"HIP_RUNTIME_API","hipLaunchKernel",40,41,2,2000,4000\n',
        "kernel": f'"Kind","Agent_Id","Queue_Id",{KERNEL},"Private_Segment_Size","Group_Segment_Size",{SIZES}'
        '"KERNEL_DISPATCH",4,1,41,1,16,"add(float*, int)",2,5000,7000,8,256,64,1,1,1024,2,1\n',
        "memory_copy": f'"Kind","Direction",{COPY}"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE",0,4,0,1500,1900',
    },
    2025: {
        "hip_api": API + '"HIP_RUNTIME_API_EXT","hipLaunchKernel",40,41,2,2000,4000\n',
        "kernel": f'"Kind","Agent_Id","Queue_Id","Stream_Id",{KERNEL},'
        f'"LDS_Block_Size","Scratch_Size","VGPR_Count",{SIZES}'
        '"KERNEL_DISPATCH","Agent 4",1,1,41,1,16,"add(float*, int)",2,5000,7000,256,8,12,64,1,1,1024,2,1\n',
        "memory_copy": f'"Kind","Direction","Stream_Id",{COPY}'
        '"MEMORY_COPY","MEMORY_COPY_HOST_TO_DEVICE",0,"Agent 0","Agent 4",0,1500,1900\n',
    },
}
SLICES = [
    ("MEMORY_COPY_HOST_TO_DEVICE", 1500, 1900),
    ("add(float*, int)", 5000, 7000),
    ("hipLaunchKernel", 2000, 4000),
    ("hsa_amd_signal_create", 2000, 3000),
    ("late", 8000, 9500),
    ("step", 1000, 9000),
]


def write(year, change=lambda text: text):
    Path("run").mkdir(exist_ok=True)
    for kind, text in {**SHARED, **LAYOUTS[year]}.items():
        Path(f"run/40_{kind}_trace.csv").write_bytes(change(text).encode())


def events(path):
    return json.loads(Path(path).read_text())["traceEvents"]


def slices():
    return sorted(
        (line["Function"], int(line["Start_Timestamp"]), int(line["End_Timestamp"])) for line in table("t.csv")
    )


@pytest.mark.parametrize("year", LAYOUTS)
def test_both_layouts_convert(cali, year):
    write(year)
    for end in ("csv", "ctf", "pftrace"):
        assert cali.export("-o", f"t.{end}", "run").stderr == ""
    assert slices() == SLICES and {line["Process_Id"] for line in table("t.csv")} == {"40"}
    ends = [(event["fields"]["name"], event["ns"]) for event in ctf_events("t.ctf") if event["event"] == "region_end"]
    assert sorted(ends) == [(name, end) for name, _, end in SLICES]
    sql = """select a.name launcher, a.depth, t.name queue, extract_arg(b.arg_set_id, 'debug.gpu_group_bytes') bytes
        from flow join slice a on a.id = slice_out join slice b on b.id = slice_in join track t on t.id = b.track_id"""
    (flow,) = perfetto_rows("t.pftrace", sql)
    assert list(flow.values()) == ["hipLaunchKernel", 1, "GPU agent 4 queue 1", 256]


def test_each_kernel_of_one_launch_has_a_flow_from_it(cali):
    write(2024)
    with Path("run/40_kernel_trace.csv").open("a") as file:
        file.write('"KERNEL_DISPATCH",4,1,41,2,17,"second",2,7000,8000,8,256,64,1,1,1024,2,1\n')
        file.write('"KERNEL_DISPATCH",4,2,41,3,18,"third",2,4500,8000,8,256,64,1,1,1024,2,1\n')
    cali.export("-o", "t.pftrace", "run")
    sql = """select b.name work, a.name launcher, a.ts from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in"""
    flows = perfetto_rows("t.pftrace", sql)
    assert sorted(flow["work"] for flow in flows) == ["add(float*, int)", "second", "third"]
    assert {(flow["launcher"], flow["ts"]) for flow in flows} == {("hipLaunchKernel", 2000), ("launch", 2000)}


def test_files_as_a_spreadsheet_saves_them(cali):
    write(
        2025,
        lambda text: (
            "\ufeff"
            + (text + "\n").replace('",', '";').replace(",", ";").replace("*; ", "*, ").replace("\n", "\r\n;;\r\n")
        ),
    )
    cali.export("-o", "t.csv", *Path("run").iterdir())
    assert slices() == SLICES


def test_a_bad_row_costs_only_itself(cali):
    write(2024, lambda text: text.replace("8000,9500", "8E+03,9500"))
    assert (
        '40_marker_api_trace.csv:3: a row is left out, because Start_Timestamp is "8E+03"'
        in cali.export("-o", "t.csv", "run", status=1).stderr
    )
    assert slices() == [one for one in SLICES if one[0] != "late"]
    Path("other.csv").write_text("a,b\n1,2\n")
    assert "no trace of rocprofv3" in cali.export("-o", "t.ctf", "other.csv", status=1).stderr


def said(line):
    """The cells of a row that are not empty, under the titles that all kinds share."""
    titles = {"Kind": "Domain", "Kernel_Name": "Function", "Direction": "Function"}
    return sorted((titles.get(title, title), cell) for title, cell in line.items() if cell)


@pytest.mark.parametrize("year", LAYOUTS)
def test_each_row_says_what_it_said(cali, year):
    write(year)
    Path("run/7_hip_api_trace.csv").write_text(API + '"HIP_COMPILER_API_EXT","__hipRegisterVar",7,41,2,10,20\n')
    Path("run/7_rccl_api_trace.csv").write_text(API + '"RCCL_API","ncclAllReduce",7,5000000,3,15,40\n')
    Path("run/7_marker_api_trace.csv").write_text(
        API + '"MARKER_CORE_RANGE_API"," a, ""b"" ",7,41,8,12,30\n"MARKER_CONTROL_API","007",7,41,0,30,30\n'
    )
    given = [{"Process_Id": "40", **line} for path in Path("run").iterdir() for line in table(path)]
    cali.export("-o", "t.csv", "run")
    assert sorted(map(said, table("t.csv"))) == sorted(map(said, given))
    cali.export("-o", "again.csv", "t.csv")
    assert table("again.csv") == table("t.csv")


def test_work_gets_no_process_or_agent_that_its_row_does_not_name(cali):
    Path("a_memory_copy_trace.csv").write_text(
        LAYOUTS[2025]["memory_copy"].replace("Agent 0", "CPU 0").replace("Agent 4", "GPU 0")
    )
    cali.export("-o", "t.csv", "a_memory_copy_trace.csv")
    assert list(map(said, table("t.csv"))) == list(map(said, table("a_memory_copy_trace.csv")))
    cali.export("-o", "t.json", "a_memory_copy_trace.csv")
    (copy,) = [event["args"] for event in events("t.json") if event.get("name", "").startswith("MEMORY_COPY")]
    assert copy.items() >= {"rocm.src.agent.type": "CPU", "rocm.dst.agent.type": "GPU", "gpu.stream.id": 0}.items()


def test_a_kernel_with_the_id_of_a_call_to_hsa_has_its_flow_from_hip(cali):
    write(2025, lambda text: text.replace('int)",2,', 'int)",3,').replace("3,2000,3000", "3,2500,3000"))
    cali.export("-o", "t.json", "run")
    (start,) = [event["ts"] for event in events("t.json") if event["ph"] == "s"]
    (kernel,) = [event["args"] for event in events("t.json") if event.get("name", "").startswith("add")]
    assert start == pytest.approx(1, abs=0.002) and (kernel["gpu.correlation.id"], kernel["gpu.vgpr.count"]) == (3, 12)
