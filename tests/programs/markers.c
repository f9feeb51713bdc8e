/* Uses NVIDIA's own header of NVTX, and is not linked with Caliper. */
#include <nvtx3/nvToolsExt.h>

#include <pthread.h>

static void* stop(void* id)
{
    nvtxRangeEnd(*(nvtxRangeId_t*) id);
    return NULL;
}

int main(void)
{
    const nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    nvtxEventAttributes_t event = { .version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE };
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(domain, "registered");

    nvtxRangeId_t id = nvtxRangeStartA("transfer");
    const int outer = nvtxRangePushA("outer"), inner = nvtxRangePushW(L"Größe");
    nvtxMarkA("mark");
    nvtxRangePop();
    nvtxDomainRangePushEx(domain, &event);
    nvtxDomainRangePop(domain);
    nvtxRangePop();
    pthread_t other;
    pthread_create(&other, NULL, stop, &id);
    pthread_join(other, NULL);
    return outer != 0 || inner != 1 || nvtxRangePop() >= 0;
}
