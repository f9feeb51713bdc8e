/* A stand-in for the ROCTx library and for a tool of NVTX, built on NVIDIA's header. It prints the ranges. */
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>

int roctxRangePushA(const char* name)
{
    return printf("%s(", name) < 0;
}

int roctxRangePop(void)
{
    return printf(")") < 0;
}

static int push(const nvtxEventAttributes_t* range)
{
    const int is_right = range->version == NVTX_VERSION && range->size == sizeof *range && range->colorType == NVTX_COLOR_ARGB
        && range->messageType == NVTX_MESSAGE_TYPE_ASCII && range->payloadType == NVTX_PAYLOAD_UNKNOWN;
    return roctxRangePushA(is_right ? range->message.ascii : "wrong");
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export)
{
    const NvtxExportTableVersionInfo* version = export(NVTX_ETID_VERSIONINFO);
    const NvtxExportTableCallbacks* callbacks = export(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    for (int module = NVTX_CB_MODULE_SIZE - 1; module >= NVTX_CB_MODULE_CORE; module--)
        if (!callbacks->GetModuleFunctionTable(module, &table, &size) || !table[size - 1])
            return 0;
    *table[NVTX_CBID_CORE_RangePushEx] = (NvtxFunctionPointer) push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer) roctxRangePop;
    return size == NVTX_CBID_CORE_SIZE && version->struct_size == sizeof *version && version->version == NVTX_VERSION;
}
