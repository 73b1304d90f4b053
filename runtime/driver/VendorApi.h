// The parts of the CUDA Driver API and the HIP runtime that Nereid calls, declared without their
// headers. tests/unit/runtime/VendorApiTest.cpp checks the declarations against those headers.
#pragma once

#include <cstddef>
#include <cstdint>

/// Functions that the two have in common: the CUDA symbol, the HIP symbol, then the parameters.
/// Each returns 0 or an error code. Handles and device addresses are `void *`; enumerations are
/// `int`.
#define NEREID_COMMON_FUNCTIONS(X)                                                                 \
  X(init, cuInit, hipInit, unsigned)                                                               \
  X(version, cuDriverGetVersion, hipRuntimeGetVersion, int *)                                      \
  X(deviceCount, cuDeviceGetCount, hipGetDeviceCount, int *)                                       \
  X(device, cuDeviceGet, hipDeviceGet, int *, int)                                                 \
  X(deviceName, cuDeviceGetName, hipDeviceGetName, char *, int, int)                               \
  X(deviceMemory, cuDeviceTotalMem_v2, hipDeviceTotalMem, size_t *, int)                           \
  X(deviceAttribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int *, int, int)                 \
  X(pointerAttribute, cuPointerGetAttribute, hipPointerGetAttribute, void *, int, const void *)    \
  X(synchronize, cuCtxSynchronize, hipDeviceSynchronize, void)                                     \
  X(allocate, cuMemAlloc_v2, hipMalloc, void **, size_t)                                           \
  X(free, cuMemFree_v2, hipFree, void *)                                                           \
  X(allocateHost, cuMemHostAlloc, hipHostMalloc, void **, size_t, unsigned)                        \
  X(freeHost, cuMemFreeHost, hipHostFree, void *)                                                  \
  X(mapHost, cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer, void **, void *, unsigned)     \
  X(write, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, void *, const void *, size_t, void *)         \
  X(read, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void *, const void *, size_t, void *)          \
  X(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, void *, const void *, size_t, void *)          \
  X(fill, cuMemsetD8Async, hipMemsetD8Async, void *, uint8_t, size_t, void *)                      \
  X(createStream, cuStreamCreate, hipStreamCreateWithFlags, void **, unsigned)                     \
  X(destroyStream, cuStreamDestroy_v2, hipStreamDestroy, void *)                                   \
  X(synchronizeStream, cuStreamSynchronize, hipStreamSynchronize, void *)                          \
  X(awaitEvent, cuStreamWaitEvent, hipStreamWaitEvent, void *, void *, unsigned)                   \
  X(createEvent, cuEventCreate, hipEventCreateWithFlags, void **, unsigned)                        \
  X(destroyEvent, cuEventDestroy_v2, hipEventDestroy, void *)                                      \
  X(recordEvent, cuEventRecord, hipEventRecord, void *, void *)                                    \
  X(synchronizeEvent, cuEventSynchronize, hipEventSynchronize, void *)                             \
  X(elapsedTime, cuEventElapsedTime, hipEventElapsedTime, float *, void *, void *)                 \
  X(beginCapture, cuStreamBeginCapture_v2, hipStreamBeginCapture, void *, int)                     \
  X(endCapture, cuStreamEndCapture, hipStreamEndCapture, void *, void **)                          \
  X(captureStatus, cuStreamIsCapturing, hipStreamIsCapturing, void *, int *)                       \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,    \
    int *)                                                                                         \
  X(instantiateGraph, cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, void **, void *,  \
    uint64_t)                                                                                      \
  X(destroyGraph, cuGraphDestroy, hipGraphDestroy, void *)                                         \
  X(launchExecutable, cuGraphLaunch, hipGraphLaunch, void *, void *)                               \
  X(destroyExecutable, cuGraphExecDestroy, hipGraphExecDestroy, void *)                            \
  X(loadModule, cuModuleLoadData, hipModuleLoadData, void **, const void *)                        \
  X(unloadModule, cuModuleUnload, hipModuleUnload, void *)                                         \
  X(findFunction, cuModuleGetFunction, hipModuleGetFunction, void **, void *, const char *)        \
  X(functionAttribute, cuFuncGetAttribute, hipFuncGetAttribute, int *, int, void *)                \
  X(launch, cuLaunchKernel, hipModuleLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, \
    unsigned, unsigned, unsigned, void *, void **, void **)

/// In the same form, those that an old library may lack.
#define NEREID_OPTIONAL_FUNCTIONS(X)                                                               \
  X(launchTogether, cuLaunchCooperativeKernel, hipModuleLaunchCooperativeKernel, void *, unsigned, \
    unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **)

#define NEREID_CUDA_FUNCTIONS(X)                                                                   \
  X(errorName, cuGetErrorName, int, const char **)                                                 \
  X(errorText, cuGetErrorString, int, const char **)                                               \
  X(currentContext, cuCtxGetCurrent, void **)                                                      \
  X(contextDevice, cuCtxGetDevice, int *)                                                          \
  X(contextId, cuCtxGetId, void *, uint64_t *)                                                     \
  X(streamId, cuStreamGetId, void *, uint64_t *)                                                   \
  X(pushContext, cuCtxPushCurrent_v2, void *)                                                      \
  X(popContext, cuCtxPopCurrent_v2, void **)                                                       \
  X(retainPrimary, cuDevicePrimaryCtxRetain, void **, int)                                         \
  X(primaryState, cuDevicePrimaryCtxGetState, int, unsigned *, int *)                              \
  X(compileModule, cuModuleLoadDataEx, void **, const void *, unsigned, int *, void **)            \
  X(setFunctionAttribute, cuFuncSetAttribute, void *, int, int)                                    \
  X(launchWith, cuLaunchKernelEx, const void *, void *, void **, void **)                          \
  X(encodeTensorMap, cuTensorMapEncodeTiled, void *, int, uint32_t, const void *,                  \
    const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)

#define NEREID_HIP_FUNCTIONS(X)                                                                    \
  X(currentDevice, hipGetDevice, int *)                                                            \
  X(setDevice, hipSetDevice, int)                                                                  \
  X(takeLastError, hipGetLastError, void)

namespace nereid::vendor {

// Values that the two share.
constexpr int kErrorNoDevice = 100;
constexpr int kErrorLaunchOutOfResources = 701;
constexpr int kErrorCooperativeLaunchTooLarge = 720;
constexpr int kErrorCaptureImplicit = 906;
constexpr int kPointerDeviceOrdinal = 9;
constexpr int kFunctionLocalBytes = 3;
constexpr int kFunctionRegisters = 4;
constexpr int kCaptureRelaxed = 2;
constexpr int kNotCapturing = 0;
constexpr unsigned kHostMapped = 2;
constexpr unsigned kStreamNonBlocking = 1;

namespace cuda {
constexpr int kErrorUnsupportedPtx = 222;
constexpr int kWarpSize = 10;
constexpr int kMultiprocessors = 16;
constexpr int kCacheBytes = 38;
constexpr int kMajor = 75;
constexpr int kMinor = 76;
constexpr int kSharedBytesOptIn = 97;
constexpr int kFunctionMaxDynamicShared = 8;
constexpr int kJitErrorLog = 5;
constexpr int kJitErrorLogBytes = 6;
constexpr int kMapUint8 = 0;
constexpr int kMapUint16 = 1;
constexpr int kMapUint32 = 2;
constexpr int kMapUint64 = 4;
constexpr int kMapFloat16 = 6;
constexpr int kMapFloat32 = 7;
constexpr int kMapFloat64 = 8;
constexpr int kMapBfloat16 = 9;
constexpr int kMapNoInterleave = 0;
constexpr int kMapNoSwizzle = 0;
constexpr int kMapSwizzle32 = 1;
constexpr int kMapSwizzle64 = 2;
constexpr int kMapSwizzle128 = 3;
constexpr int kMapPromote128 = 2, kMapPromote256 = 3;
constexpr int kMapZeroFill = 0;
constexpr int kLaunchMayOverlap = 6;

struct alignas(128) TensorMap {
  uint64_t words[16];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfiguration {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  void *stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};
} // namespace cuda

namespace hip {
constexpr int kCacheBytes = 19;
constexpr int kMultiprocessors = 63;
constexpr int kSharedBytes = 74;
constexpr int kWarpSize = 87;

/// Where `hipDeviceProp_t` keeps `gcnArchName`, which no attribute gives.
struct PropertiesLayout {
  const char *symbol;
  size_t bytes;
  size_t architectureOffset;
};

/// In the order to try: from HIP 6 on, the plain symbol still fills the structure of HIP 5.
constexpr PropertiesLayout kPropertiesLayouts[] = {{"hipGetDevicePropertiesR0600", 1472, 1160},
                                                   {"hipGetDeviceProperties", 792, 396}};
constexpr size_t kArchitectureBytes = 256;
} // namespace hip

} // namespace nereid::vendor
