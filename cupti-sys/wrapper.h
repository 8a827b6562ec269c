// The headers that `cargo xtask bindings` translates.

#include <cupti.h>
#include <cupti_checkpoint.h>
#include <cupti_events.h>
#include <cupti_metrics.h>
#include <cupti_pcsampling.h>
// The tests of layouts also compile this file with releases before 12.6, which lack some headers.
#if CUPTI_API_VERSION >= 24
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#endif
#include <cupti_profiler_target.h>
#if CUPTI_API_VERSION >= 24
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#endif
#include <cupti_target.h>

#include <Openacc/cupti_openacc.h>
#include <Openmp/cupti_openmp.h>

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSync.h>

// Only the implementation of an extension includes its types, which a tool needs too.
#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

#include <generated_nvtx_meta.h>

// CUPTI exports these functions, and no header declares them. The first two attach it to NVTX.
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t getExportTable);
extern "C" int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t *module);
#if CUPTI_API_VERSION >= 130000
extern "C" CUptiResult cuptiActivityGetNvtxExtPayloadAttr(uint32_t domainId, uint64_t schemaId,
                                                          CUpti_NvtxExtPayloadAttr *attributes);
#endif

using namespace NV::Cupti::Checkpoint;
