/* Compiles only if rocprofiler_abi.h agrees with AMD's headers. Those in the triton wheel lack copies, allocations
   and most of counters; with whole ones, define IS_WHOLE. */
#include "rocprofiler_abi.h"
#include "same.h"

#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/registration.h>

SAME(HSA_CORE, ROCPROFILER_CALLBACK_TRACING_HSA_CORE_API);
SAME(HSA_AMD, ROCPROFILER_CALLBACK_TRACING_HSA_AMD_EXT_API);
SAME(HSA_IMAGE, ROCPROFILER_CALLBACK_TRACING_HSA_IMAGE_EXT_API);
SAME(HSA_FINALIZE, ROCPROFILER_CALLBACK_TRACING_HSA_FINALIZE_EXT_API);
SAME(HIP_RUNTIME, ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API);
SAME(HIP_COMPILER, ROCPROFILER_CALLBACK_TRACING_HIP_COMPILER_API);
SAME(MARKER, ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API);
SAME(MARKER_CONTROL, ROCPROFILER_CALLBACK_TRACING_MARKER_CONTROL_API);
SAME(CODE_OBJECT, ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT);
SAME(COPY, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY);
SAME(KERNEL, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH);
SAME(COPY, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
SAME(KERNEL, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
SAME(TRACING, ROCPROFILER_BUFFER_CATEGORY_TRACING);
SAME(LOSSLESS, ROCPROFILER_BUFFER_POLICY_LOSSLESS);
SAME(ENTER, ROCPROFILER_CALLBACK_PHASE_ENTER);
SAME(ENTER, ROCPROFILER_CALLBACK_PHASE_LOAD);
SAME(EXIT, ROCPROFILER_CALLBACK_PHASE_EXIT);
SAME(KERNEL_SYMBOL, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
SAME(1, ROCPROFILER_MEMORY_COPY_HOST_TO_HOST);
SAME(TO_DEVICE, ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE);
SAME(TO_HOST, ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST);
SAME(4, ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE);
SAME(AGENT_VERSION, ROCPROFILER_AGENT_INFO_VERSION_0);
SAME(CPU, ROCPROFILER_AGENT_TYPE_CPU);
SAME(GPU, ROCPROFILER_AGENT_TYPE_GPU);
SAME(HSA_TABLE, ROCPROFILER_HSA_TABLE);
SAME(HIP_TABLE, ROCPROFILER_HIP_RUNTIME_TABLE);
SAME(HIP_COMPILER_TABLE, ROCPROFILER_HIP_COMPILER_TABLE);
SAME(MARKER_TABLE, ROCPROFILER_MARKER_CORE_TABLE);

typedef rocprofiler_callback_tracing_record_t callback;
typedef rocprofiler_callback_tracing_marker_api_data_t marker;
typedef rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t symbol;
typedef rocprofiler_buffer_tracing_kernel_dispatch_record_t kernel;

SAME(sizeof(struct client), sizeof(rocprofiler_client_id_t));
SAME(sizeof(struct tool), sizeof(rocprofiler_tool_configure_result_t));
SAME(sizeof(struct callback_record), sizeof(callback));
SAME(sizeof(struct kernel_record), sizeof(kernel));
SAME_FIELD(client, name, rocprofiler_client_id_t, name);
SAME_FIELD(client, handle, rocprofiler_client_id_t, handle);
SAME_FIELD(tool, initialize, rocprofiler_tool_configure_result_t, initialize);
SAME_FIELD(tool, finalize, rocprofiler_tool_configure_result_t, finalize);
SAME_FIELD(agent, id, rocprofiler_agent_v0_t, id);
SAME_FIELD(agent, type, rocprofiler_agent_v0_t, type);
SAME_FIELD(callback_record, internal, callback, correlation_id.internal);
SAME_FIELD(callback_record, kind, callback, kind);
SAME_FIELD(callback_record, operation, callback, operation);
SAME_FIELD(callback_record, phase, callback, phase);
SAME_FIELD(callback_record, payload, callback, payload);
SAME_FIELD(marker_data, first, marker, args.roctxRangePushA.message);
SAME_FIELD(marker_data, first, marker, args.roctxRangeStop.id);
SAME_FIELD(marker_data, result, marker, retval.roctx_range_id_t_retval);
SAME_FIELD(kernel_symbol, kernel, symbol, kernel_id);
SAME_FIELD(kernel_symbol, name, symbol, kernel_name);
SAME_FIELD(header, category, rocprofiler_record_header_t, category);
SAME_FIELD(header, kind, rocprofiler_record_header_t, kind);
SAME_FIELD(header, payload, rocprofiler_record_header_t, payload);
SAME_FIELD(kernel_record, internal, kernel, correlation_id.internal);
SAME_FIELD(kernel_record, external, kernel, correlation_id.external);
SAME_FIELD(kernel_record, start, kernel, start_timestamp);
SAME_FIELD(kernel_record, end, kernel, end_timestamp);
SAME_FIELD(kernel_record, agent, kernel, dispatch_info.agent_id);
SAME_FIELD(kernel_record, queue, kernel, dispatch_info.queue_id);
SAME_FIELD(kernel_record, kernel, kernel, dispatch_info.kernel_id);
SAME_FIELD(kernel_record, dispatch, kernel, dispatch_info.dispatch_id);
SAME_FIELD(kernel_record, private_size, kernel, dispatch_info.private_segment_size);
SAME_FIELD(kernel_record, group_size, kernel, dispatch_info.group_segment_size);
SAME_FIELD(kernel_record, workgroup, kernel, dispatch_info.workgroup_size);
SAME_FIELD(kernel_record, grid, kernel, dispatch_info.grid_size);

#if SDK_VERSION >= 600
SAME(ALLOCATION, ROCPROFILER_CALLBACK_TRACING_MEMORY_ALLOCATION);
SAME(ALLOCATE, ROCPROFILER_MEMORY_ALLOCATION_ALLOCATE);
SAME(2, ROCPROFILER_MEMORY_ALLOCATION_VMEM_ALLOCATE);
SAME(FREE, ROCPROFILER_MEMORY_ALLOCATION_FREE);
SAME(4, ROCPROFILER_MEMORY_ALLOCATION_VMEM_FREE);
#endif

#if SDK_VERSION >= 10000
SAME(COUNTER_INFO_VERSION, ROCPROFILER_COUNTER_INFO_VERSION_0);
SAME(sizeof(struct counter_record), sizeof(rocprofiler_counter_record_t));
SAME(sizeof(struct dimension), sizeof(rocprofiler_counter_record_dimension_info_t));
SAME_FIELD(counter_record, id, rocprofiler_counter_record_t, id);
SAME_FIELD(counter_record, value, rocprofiler_counter_record_t, counter_value);
SAME_FIELD(dimension, name, rocprofiler_counter_record_dimension_info_t, name);
SAME_FIELD(dimension, id, rocprofiler_counter_record_dimension_info_t, id);
#endif

#ifdef IS_WHOLE
typedef rocprofiler_buffer_tracing_memory_copy_record_t copy;
SAME_FIELD(copy_record, operation, copy, operation);
SAME_FIELD(copy_record, internal, copy, correlation_id.internal);
SAME_FIELD(copy_record, external, copy, correlation_id.external);
SAME_FIELD(copy_record, start, copy, start_timestamp);
SAME_FIELD(copy_record, end, copy, end_timestamp);
SAME_FIELD(copy_record, destination, copy, dst_agent_id);
SAME_FIELD(copy_record, source, copy, src_agent_id);
SAME_FIELD(copy_record, bytes, copy, bytes);

#if SDK_VERSION >= 600
SAME_FIELD(allocation_data, address, rocprofiler_callback_tracing_memory_allocation_data_t, address);
SAME_FIELD(allocation_data, bytes, rocprofiler_callback_tracing_memory_allocation_data_t, allocation_size);
#endif

#if SDK_VERSION >= 10000
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/dispatch_counting_service.h>
typedef rocprofiler_dispatch_counting_service_data_t dispatch;
SAME(sizeof(struct dispatch_data), sizeof(dispatch));
SAME(sizeof(struct counter_info), sizeof(rocprofiler_counter_info_v0_t));
SAME_FIELD(dispatch_data, agent, dispatch, dispatch_info.agent_id);
SAME_FIELD(dispatch_data, queue, dispatch, dispatch_info.queue_id);
SAME_FIELD(dispatch_data, kernel, dispatch, dispatch_info.kernel_id);
SAME_FIELD(dispatch_data, dispatch, dispatch, dispatch_info.dispatch_id);
SAME_FIELD(counter_info, name, rocprofiler_counter_info_v0_t, name);
#endif
#endif
