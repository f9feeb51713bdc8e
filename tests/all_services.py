"""Settings that turn on every service, as the tools list them."""

from functools import cache

# The first two print a line for each event, and the last two would only repeat the recorder's work as a table.
LEFT_OUT = {"debug", "textlog", "report", "mpireport"}


@cache
def every_service(cali):
    """Those that this machine lacks say so and stay off. The data goes to every.cali, or a name like it."""
    names = [line.split()[0] for line in cali.query("--help=services").splitlines() if line.startswith(" ")]
    assert {"sampler", "sysalloc", "io", "callpath", *LEFT_OUT} < set(names)
    return {
        "SERVICES_ENABLE": ",".join(name for name in names if name not in LEFT_OUT),
        "RECORDER_FILENAME": "every.cali",
        "SAMPLER_FREQUENCY": "500",
        "LIBPFM_EVENTS": "perf::TASK-CLOCK",
        "PAPI_COUNTERS": "perf::TASK-CLOCK",
    }
