/* An agent for the real pmcd, with known values. It stands in for the perfevent agent too. test_pcp.py has the names. */
#include <pcp/pmapi.h>
#include <pcp/pmda.h>

#include "cells.h"

enum { EVENTS, NARROW, LEVEL, TEXT, READS, MORE_READS, WRITES };

/* Both are CPU 0, and so of one socket. */
static pmdaInstid cpus[] = { { 0, "cpu0" }, { 1, "cpu00" } };
static pmdaIndom domains[] = { { 0, 2, cpus } };

#define COUNT PMDA_PMUNITS(0, 0, 1, 0, 0, PM_COUNT_ONE)

static pmdaMetric metrics[] = {
    { NULL, { EVENTS, PM_TYPE_U64, PM_INDOM_NULL, PM_SEM_COUNTER, COUNT } },
    { NULL, { NARROW, PM_TYPE_U32, 0, PM_SEM_COUNTER, PMDA_PMUNITS(0, 1, 0, 0, PM_TIME_MSEC, 0) } },
    { NULL, { LEVEL, PM_TYPE_DOUBLE, 0, PM_SEM_INSTANT, PMDA_PMUNITS(1, 0, 0, PM_SPACE_KBYTE, 0, 0) } },
    { NULL, { TEXT, PM_TYPE_STRING, PM_INDOM_NULL, PM_SEM_DISCRETE, COUNT } },
    { NULL, { READS, PM_TYPE_U64, 0, PM_SEM_COUNTER, COUNT } },
    { NULL, { MORE_READS, PM_TYPE_U64, 0, PM_SEM_COUNTER, COUNT } },
    { NULL, { WRITES, PM_TYPE_U64, 0, PM_SEM_COUNTER, COUNT } },
};

static int fetch(pmdaMetric* metric, unsigned instance, pmAtomValue* value)
{
    const unsigned item = pmID_item(metric->m_desc.pmid);
    if (item == NARROW)
        value->ul = (uint32_t) cells()[item] - 5;
    else if (item == LEVEL)
        value->d = (double) cells()[item] * (instance + 1);
    else if (item == TEXT)
        value->cp = "words";
    else /* A double could not tell such counts apart. */
        value->ull = cells()[item] + (1ULL << 60);
    return PMDA_FETCH_STATIC;
}

void agent_init(pmdaInterface* agent)
{
    pmdaDSO(agent, PMDA_INTERFACE_6, "agent", NULL);
    pmdaSetFetchCallBack(agent, fetch);
    pmdaInit(agent, domains, 1, metrics, sizeof metrics / sizeof *metrics);
}
