/* A program with the part of Adiak that tools use. It sets one value before its region, changes it, and sets three after. */
#include <caliper/cali.h>

typedef struct {
    int kind, numerical, element_count, subtype_count;
    void* subtypes;
} datatype;

typedef union {
    long as_long;
    double as_double;
    const void* pointer;
} value;

typedef void (*visitor)(const char* name, int category, const char* subcategory, value*, datatype*, void* context);

enum { LONG = 1, DOUBLE = 5, STRING = 9, LIST = 14, GENERAL = 2, OF_THE_PROGRAM = 1000 };

static struct entry {
    const char* name;
    int category;
    datatype type;
    value held;
} entries[4];
static visitor listener;

void adiak_register_cb(int version, int category, visitor visit, int on_all_ranks, void* context)
{
    (void) version, (void) category, (void) on_all_ranks, (void) context;
    listener = visit;
}

void adiak_list_namevals(int version, int category, visitor visit, void* context)
{
    (void) version, (void) category;
    for (struct entry* entry = entries; entry < entries + 4 && entry->name; ++entry)
        visit(entry->name, entry->category, "", &entry->held, &entry->type, context);
}

static datatype of_double = { DOUBLE, 0, 0, 0, NULL }, *of_doubles = &of_double;
static value tolerances[] = { { .as_double = 2 }, { .as_double = 0.1f }, { .as_double = 2.5e-7 }, { .as_double = 7654321 } };

static void set(int slot, const char* name, int category, int kind, value held)
{
    const datatype plain = { kind, 0, 0, 0, NULL }, list = { kind, 0, 4, 1, &of_doubles };
    entries[slot] = (struct entry) { name, category, kind == LIST ? list : plain, held };
    if (listener)
        listener(name, category, "", &entries[slot].held, &entries[slot].type, NULL);
}

int main(void)
{
    set(0, "steps", GENERAL, LONG, (value) { .as_long = 1 });
    CALI_MARK_BEGIN("work");
    CALI_MARK_END("work");
    set(0, "steps", GENERAL, LONG, (value) { .as_long = 40 });
    set(1, "hostname", GENERAL, STRING, (value) { .pointer = "from adiak" });
    set(2, "merit", OF_THE_PROGRAM, DOUBLE, (value) { .as_double = 0.5 });
    set(3, "tolerances", GENERAL, LIST, (value) { .pointer = tolerances });
    return 0;
}
