/* Compiles only if cupti_abi.h agrees with NVIDIA's headers, for the records that are named by KERNEL_RECORD and so on. */
#include "cupti_abi.h"
#include "same.h"

#include <cupti_activity.h>

SAME(DRIVER, CUPTI_CB_DOMAIN_DRIVER_API);
SAME(RUNTIME, CUPTI_CB_DOMAIN_RUNTIME_API);
SAME(STATE, CUPTI_CB_DOMAIN_STATE);
SAME(FATAL_ERROR, CUPTI_CBID_STATE_FATAL_ERROR);
SAME(ENTER, CUPTI_API_ENTER);
SAME(EXIT, CUPTI_API_EXIT);
SAME(COPY, CUPTI_ACTIVITY_KIND_MEMCPY);
SAME(KERNEL, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
SAME(PEER_COPY, CUPTI_ACTIVITY_KIND_MEMCPY2);
SAME(TO_DEVICE, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
SAME(TO_HOST, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH);
SAME(3, CUPTI_ACTIVITY_MEMCPY_KIND_HTOA);
SAME(4, CUPTI_ACTIVITY_MEMCPY_KIND_ATOH);
SAME(5, CUPTI_ACTIVITY_MEMCPY_KIND_ATOA);
SAME(6, CUPTI_ACTIVITY_MEMCPY_KIND_ATOD);
SAME(7, CUPTI_ACTIVITY_MEMCPY_KIND_DTOA);
SAME(8, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD);
SAME(9, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH);
SAME(10, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
SAME(FORCED, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
SAME(INCOMPLETE, CUPTI_ERROR_INVALID_KIND);
SAME(NO_MORE, CUPTI_ERROR_MAX_LIMIT_REACHED);
SAME(NOT_INITIALIZED, CUPTI_ERROR_NOT_INITIALIZED);
SAME(NO_RIGHTS, CUPTI_ERROR_INSUFFICIENT_PRIVILEGES);
SAME(TAKEN, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);

SAME_FIELD(state_data, status, CUpti_StateData, notification.result);
SAME_FIELD(state_data, message, CUpti_StateData, notification.message);
SAME_FIELD(callback_data, site, CUpti_CallbackData, callbackSite);
SAME_FIELD(callback_data, function, CUpti_CallbackData, functionName);
SAME_FIELD(callback_data, kept, CUpti_CallbackData, correlationData);
SAME_FIELD(callback_data, correlation, CUpti_CallbackData, correlationId);
SAME_FIELD(kernel_record, start, KERNEL_RECORD, start);
SAME_FIELD(kernel_record, end, KERNEL_RECORD, end);
SAME_FIELD(kernel_record, device, KERNEL_RECORD, deviceId);
SAME_FIELD(kernel_record, stream, KERNEL_RECORD, streamId);
SAME_FIELD(kernel_record, grid_x, KERNEL_RECORD, gridX);
SAME_FIELD(kernel_record, grid_y, KERNEL_RECORD, gridY);
SAME_FIELD(kernel_record, grid_z, KERNEL_RECORD, gridZ);
SAME_FIELD(kernel_record, block_x, KERNEL_RECORD, blockX);
SAME_FIELD(kernel_record, block_y, KERNEL_RECORD, blockY);
SAME_FIELD(kernel_record, block_z, KERNEL_RECORD, blockZ);
SAME_FIELD(kernel_record, static_shared, KERNEL_RECORD, staticSharedMemory);
SAME_FIELD(kernel_record, dynamic_shared, KERNEL_RECORD, dynamicSharedMemory);
SAME_FIELD(kernel_record, local, KERNEL_RECORD, localMemoryPerThread);
SAME_FIELD(kernel_record, correlation, KERNEL_RECORD, correlationId);
SAME_FIELD(kernel_record, name, KERNEL_RECORD, name);
SAME_FIELD(copy_record, direction, COPY_RECORD, copyKind);
SAME_FIELD(copy_record, bytes, COPY_RECORD, bytes);
SAME_FIELD(copy_record, start, COPY_RECORD, start);
SAME_FIELD(copy_record, end, COPY_RECORD, end);
SAME_FIELD(copy_record, device, COPY_RECORD, deviceId);
SAME_FIELD(copy_record, stream, COPY_RECORD, streamId);
SAME_FIELD(copy_record, correlation, COPY_RECORD, correlationId);
SAME_FIELD(peer_copy_record, direction, PEER_COPY_RECORD, copyKind);
SAME_FIELD(peer_copy_record, bytes, PEER_COPY_RECORD, bytes);
SAME_FIELD(peer_copy_record, start, PEER_COPY_RECORD, start);
SAME_FIELD(peer_copy_record, end, PEER_COPY_RECORD, end);
SAME_FIELD(peer_copy_record, device, PEER_COPY_RECORD, deviceId);
SAME_FIELD(peer_copy_record, stream, PEER_COPY_RECORD, streamId);
SAME_FIELD(peer_copy_record, source, PEER_COPY_RECORD, srcDeviceId);
SAME_FIELD(peer_copy_record, destination, PEER_COPY_RECORD, dstDeviceId);
SAME_FIELD(peer_copy_record, correlation, PEER_COPY_RECORD, correlationId);
