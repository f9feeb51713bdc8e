// A van delivers 11 parcels at 5 doors of 2 streets. Each street and door is a value of a cali::Annotation.
#include <caliper/cali.h>

static void deliver() { CALI_CXX_MARK_FUNCTION; }

int main()
{
    const struct {
        const char* name;
        std::map<int, int> parcels_by_door;
    } streets[] = { { "Quay", { { 8, 1 }, { 15, 4 }, { 31, 2 } } }, { "Mill Lane", { { 2, 1 }, { 15, 3 } } } };

    cali::Annotation door("door", CALI_ATTR_ASVALUE);
    for (const auto& street : streets) {
        cali::Annotation::Guard driving(cali::Annotation("street", CALI_ATTR_NESTED).begin(street.name));
        for (const auto& stop : street.parcels_by_door) {
            door.begin(stop.first);
            for (int left = stop.second; left > 0; --left)
                deliver();
            door.end();
        }
    }
    cali_set_string_byname("note, \"signed\"=\\", "left at 2, \"back\"=\\");
}
