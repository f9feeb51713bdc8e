/* nvtx_payloads SCENARIO: NVTX's payload extension, by NVIDIA's own headers. It is not linked with Caliper. */
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <assert.h>
#include <pthread.h>
#include <stddef.h>
#include <uchar.h>

#define SCENARIO(name) if (!strcmp(argv[argc - 1], name))
#define TYPE(name) .type = NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define MESSAGE FLAG(EVENT_MESSAGE)
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define ENTRIES(...) .entries = (nvtxPayloadSchemaEntry_t[]) { __VA_ARGS__ }, \
    .numEntries = sizeof((nvtxPayloadSchemaEntry_t[]) { __VA_ARGS__ }) / sizeof(nvtxPayloadSchemaEntry_t)
#define SCHEMA(...) schema((nvtxPayloadSchemaAttr_t) { __VA_ARGS__ })
#define PAYLOAD(id, value) (&(nvtxPayloadData_t) { id, sizeof value, &value })

static nvtxDomainHandle_t domain;

static uint64_t schema(nvtxPayloadSchemaAttr_t attributes)
{
    attributes.fieldMask = FIELD(TYPE) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | (attributes.schemaId ? FIELD(SCHEMA_ID) : 0)
        | (attributes.packAlign ? FIELD(ALIGNMENT) : 0);
    attributes.type = attributes.type ? attributes.type : NVTX_PAYLOAD_SCHEMA_TYPE_STATIC;
    return nvtxPayloadSchemaRegister(domain, &attributes);
}

static nvtxEventAttributes_t event(const char* name)
{
    return (nvtxEventAttributes_t) { .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = nvtxDomainRegisterStringA(domain, name) };
}

static int push(const char* name)
{
    const nvtxEventAttributes_t range = event(name);
    return nvtxDomainRangePushEx(domain, &range);
}

/* A communicator's hash is known only at the end of its range. That of a collective is known at the start. */
static void as_nccl_does(void)
{
    const uint64_t hash = 7, id = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 3;
    push("ncclCommInitRank");
    SCHEMA(ENTRIES({ TYPE(UINT64) }), .schemaId = id);
    nvtxRangePopPayload(domain, PAYLOAD(id, hash), 1);
    nvtxRangePushA("step");
    nvtxEventAttributes_t range = event("ncclAllReduce");
    nvtxPayloadRangePush(domain, &range, id, &hash, sizeof hash);
    nvtxDomainRangePop(domain);
    nvtxRangePop();
}

/* Each way to begin with each way to end, in the default domain and in another. */
static void pairs(void)
{
    const uint64_t id = SCHEMA(ENTRIES({ MESSAGE | FLAG(POINTER), TYPE(CSTRING) }));
    const char *const pushed = "pushed", *const started = "started";
    const nvtxEventAttributes_t to_push = event(pushed), to_start = event(started);
    for (int begin = 0; begin < (domain ? 2 : 5); begin++)
        for (int end = 0; end < (domain ? 2 : 3); end++) {
            const int level = begin == 0 ? nvtxRangePushPayload(domain, PAYLOAD(id, pushed), 1)
                : begin == 1 ? nvtxDomainRangePushEx(domain, &to_push)
                : begin == 2 ? nvtxRangePushEx(&to_push) : begin == 3 ? nvtxRangePushA(pushed) : nvtxRangePushW(L"pushed");
            assert(level == 0);
            assert((end == 0 ? nvtxRangePopPayload(domain, NULL, 0) : end == 1 ? nvtxDomainRangePop(domain) : nvtxRangePop()) == 0);
            const nvtxRangeId_t range = begin == 0 ? nvtxRangeStartPayload(domain, PAYLOAD(id, started), 1)
                : begin == 1 ? nvtxDomainRangeStartEx(domain, &to_start)
                : begin == 2 ? nvtxRangeStartEx(&to_start) : begin == 3 ? nvtxRangeStartA(started) : nvtxRangeStartW(L"started");
            end == 0 ? nvtxRangeEndPayload(domain, range, NULL, 0) : end == 1 ? nvtxDomainRangeEnd(domain, range) : nvtxRangeEnd(range);
        }
    assert(nvtxRangePopPayload(domain, NULL, 0) < 0);
}

#define MARK(value, ...) nvtxMarkPayload(domain, PAYLOAD(SCHEMA(__VA_ARGS__), value), 1)

static void messages(void)
{
    const struct { char flag; const char* text; } bare = { 1, "bare" };
    MARK(bare, ENTRIES({ TYPE(CHAR) }, { MESSAGE, TYPE(CSTRING) }));
    const struct { short count; char text[5], after; } full = { 1, { 'f', 'i', 'x', 'e', 'd' }, '!' };
    MARK(full, ENTRIES({ TYPE(SHORT) }, { MESSAGE, TYPE(CSTRING), .arrayOrUnionDetail = 5 }));
    const struct __attribute__((packed)) { char flag; nvtxStringHandle_t text; } packed = { 1, event("packed").message.registered };
    MARK(packed, ENTRIES({ TYPE(CHAR) }, { MESSAGE, TYPE(NVTX_REGISTERED_STRING_HANDLE) }), .packAlign = 1);
    const struct wide { double skipped[3]; char16_t text[8]; } wide = { { 0 }, u"Größe" };
    MARK(wide, ENTRIES({ TYPE(DOUBLE) }, { MESSAGE, TYPE(CSTRING_UTF16), .arrayOrUnionDetail = 8, .offset = offsetof(struct wide, text) }));
    const struct { char first[3]; int length; char32_t text[9]; } varying = { "ab", 7, U"varying!" };
    MARK(varying, .type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC, ENTRIES({ FLAG(ARRAY_ZERO_TERMINATED), TYPE(CSTRING) }, { TYPE(INT) },
        { MESSAGE | FLAG(ARRAY_LENGTH_INDEX), TYPE(CSTRING_UTF32), .arrayOrUnionDetail = 1 }));

    const nvtxPayloadEnumAttr_t colours = { .fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE, .sizeOfEnum = 2 };
    const uint64_t colour = nvtxPayloadEnumRegister(domain, &colours), point = SCHEMA(ENTRIES({ TYPE(DOUBLE) }, { TYPE(CHAR) }));
    const struct { struct { double x; char tag; } points[2]; short colour; char text[8]; } nested = { .text = "nested" };
    MARK(nested, ENTRIES({ FLAG(ARRAY_FIXED_SIZE), point, .arrayOrUnionDetail = 2 }, { .type = colour },
        { MESSAGE, TYPE(CSTRING), .arrayOrUnionDetail = 8 }));

    const uint64_t id = SCHEMA(ENTRIES({ MESSAGE | FLAG(POINTER), TYPE(CSTRING) }), .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START);
    const char *const last = "last", *const none = NULL;
    nvtxEventAttributes_t overridden = event("overridden");
    nvtxPayloadData_t all[] = { *PAYLOAD(id, bare.text), *PAYLOAD(id, last), *PAYLOAD(point, nested.points[0]) };
    NVTX_PAYLOAD_EVTATTR_SET_MULTIPLE(overridden, all);
    nvtxDomainMarkEx(domain, &overridden);

    /* These five have no message. */
    nvtxMarkPayload(domain, PAYLOAD(id, none), 1);
    nvtxMarkPayload(domain, &(nvtxPayloadData_t) { id, 4, &last }, 1);
    nvtxMarkPayload(domain, PAYLOAD(id + 99, last), 1);
    nvtxMarkPayload(NULL, PAYLOAD(id, last), 1);
    nvtxRangePushPayload(domain, NULL, 0), nvtxDomainRangePop(domain);
}

static void tear_down(void)
{
    nvtxRangePopPayload(domain, NULL, 0);
    push("ncclCommDestroy"), nvtxDomainRangePop(domain);
}

static void leave(void* unused __attribute__((unused)))
{
    tear_down();
}

static void* work(void* key)
{
    pthread_setspecific(*(pthread_key_t*) key, key);
    push("worker"), nvtxDomainRangePop(domain);
    return NULL;
}

int main(int argc, char** argv)
{
    SCENARIO("pairs") pairs();
    domain = nvtxDomainCreateA("NCCL");
    SCENARIO("pairs") pairs();
    SCENARIO("nccl") as_nccl_does();
    SCENARIO("messages") messages();
    SCENARIO("emits") {
        const char* const names[] = { "aten::mm, seq = 0, op_id = 2", "aten::mm, op_id = 23", "pass, seq = 1", "odd, op_id = " };
        for (int index = 0; index < 4; index++)
            nvtxRangePushA(names[index]), nvtxRangePop();
    }
    SCENARIO("exits") push("run"), atexit(tear_down);
    SCENARIO("thread-ends") {
        pthread_key_t key;
        pthread_t thread;
        pthread_key_create(&key, leave), pthread_create(&thread, NULL, work, &key), pthread_join(thread, NULL);
    }
    SCENARIO("others") {
        nvtxCounterSampleInt64(domain, 1, 1), nvtxMemHeapReset(domain, NULL);
        nvtxEventSubmit(domain, NULL, 0), nvtxEventBatchSubmit(domain, NULL);
        push("after"), nvtxRangePopPayload(domain, NULL, 0);
    }
    return !nvtxDomainIsEnabled(domain);
}
