/*
 * A mock of the CUDA driver and NVRTC that executes no kernels. Each handle is a heap allocation, so
 * that ASan detects a leak or a double free. Unused trailing parameters are omitted.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define STUB(name) int name(void) { return 0; }
#define STUB_OUTPUT(name, type, value) int name(type *result) { *result = value; return 0; }
#define STUB_HANDLE(create, destroy) \
    STUB_OUTPUT(create, void *, malloc(1)) int destroy(void *handle) { free(handle); return 0; }

STUB(cuInit)
STUB(cuCtxPushCurrent_v2)
STUB(cuCtxPopCurrent_v2)
STUB(cuCtxSetCurrent)
STUB(cuEventQuery)
STUB(cuEventRecord)
STUB(cuEventSynchronize)
STUB(cuLaunchKernel)
STUB(cuLinkAddData_v2)
STUB(cuLinkComplete)
STUB(cuLinkCreate_v2)
STUB(cuLinkDestroy)
STUB(cuMemcpyHtoDAsync_v2)
STUB(cuStreamSynchronize)
STUB(cuStreamWaitEvent)
STUB(nvrtcVersion)
STUB(nvrtcCreateProgram)
STUB(nvrtcCompileProgram)
STUB(nvrtcDestroyProgram)
STUB(nvrtcGetCUBIN)
STUB(nvrtcGetCUBINSize)
STUB(nvrtcGetProgramLog)
STUB(nvrtcGetProgramLogSize)
STUB_OUTPUT(cuDeviceGet, int, 0)
STUB_OUTPUT(cuDeviceGetAttribute, int, 9)
STUB_OUTPUT(cuDeviceGetCount, int, 1)
STUB_OUTPUT(cuDevicePrimaryCtxRetain, void *, NULL)
STUB_OUTPUT(cuModuleGetFunction, void *, NULL)
STUB_HANDLE(cuEventCreate, cuEventDestroy_v2)
STUB_HANDLE(cuMemAlloc_v2, cuMemFree_v2)
STUB_HANDLE(cuModuleLoadData, cuModuleUnload)
STUB_HANDLE(cuStreamCreateWithPriority, cuStreamDestroy_v2)

int cuDeviceGetName(char *name)
{
    strcpy(name, "Mock");
    return 0;
}

/* Downloads are no-ops, so host memory is initialized to the expected output of the self-test kernel. */
STUB(cuMemcpyDtoHAsync_v2)

int cuMemHostAlloc(uint32_t **words, size_t bytes)
{
    *words = calloc(bytes, 1);
    for (uint32_t group = 0; group < 16; group++)
        (*words)[group] = 1704 * group + 735;
    return 0;
}

int cuMemFreeHost(void *words)
{
    free(words);
    return 0;
}
