// The runtime declares the vendors' functions itself. Where their headers are installed, this file
// compiles only if each declaration passes the same bits as the real one.
#include "runtime/driver/VendorApi.h"

#include <type_traits>

#ifdef NEREID_HAS_CUDA_HEADER
#include <cuda.h>
#endif
#ifdef NEREID_HAS_HIP_HEADER
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#endif

namespace nereid::vendor {
namespace {

/// `void *` stands for any handle or address; a typed pointer must point at the same thing.
template <class Ours, class Theirs>
constexpr bool passesAlike() {
  using Pointee = std::remove_pointer_t<Ours>;
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<Pointee>)
    return std::is_pointer_v<Theirs> && passesAlike<Pointee, std::remove_pointer_t<Theirs>>();
  else
    return sizeof(Ours) == sizeof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

static_assert(passesAlike<void **, unsigned long long *>() && !passesAlike<int *, size_t *>());

template <class... Ours>
struct Declared;

template <class... Ours>
struct Declared<int(Ours...)> {
  template <class Code, class... Theirs>
  static constexpr bool matches(Code (*)(Theirs...)) {
    return sizeof(Code) == sizeof(int) && (passesAlike<Ours, Theirs>() && ...);
  }
};

#define CHECK_FUNCTION(member, symbol, ...)                                                        \
  static_assert(Declared<int(__VA_ARGS__)>::matches(symbol), #symbol);

#ifdef NEREID_HAS_CUDA_HEADER
#define CHECK_CUDA(member, cuda, hip, ...) CHECK_FUNCTION(member, cuda, __VA_ARGS__)
NEREID_COMMON_FUNCTIONS(CHECK_CUDA)
NEREID_OPTIONAL_FUNCTIONS(CHECK_CUDA)
NEREID_CUDA_FUNCTIONS(CHECK_FUNCTION)

static_assert(kErrorNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kErrorLaunchOutOfResources == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
static_assert(kErrorCooperativeLaunchTooLarge == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
static_assert(kErrorCaptureImplicit == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kPointerDeviceOrdinal == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kFunctionLocalBytes == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
static_assert(kFunctionRegisters == CU_FUNC_ATTRIBUTE_NUM_REGS);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(kHostMapped == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(cuda::kErrorUnsupportedPtx == CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
static_assert(cuda::kWarpSize == CU_DEVICE_ATTRIBUTE_WARP_SIZE);
static_assert(cuda::kMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(cuda::kCacheBytes == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(cuda::kMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(cuda::kMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(cuda::kSharedBytesOptIn == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(cuda::kFunctionMaxDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(cuda::kJitErrorLog == CU_JIT_ERROR_LOG_BUFFER);
static_assert(cuda::kJitErrorLogBytes == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
static_assert(cuda::kMapUint8 == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(cuda::kMapUint16 == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(cuda::kMapUint32 == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(cuda::kMapUint64 == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(cuda::kMapFloat16 == CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
static_assert(cuda::kMapFloat32 == CU_TENSOR_MAP_DATA_TYPE_FLOAT32);
static_assert(cuda::kMapFloat64 == CU_TENSOR_MAP_DATA_TYPE_FLOAT64);
static_assert(cuda::kMapBfloat16 == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16);
static_assert(cuda::kLaunchMayOverlap == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(sizeof(cuda::LaunchAttribute) == sizeof(CUlaunchAttribute) &&
              offsetof(cuda::LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(cuda::LaunchConfiguration) == sizeof(CUlaunchConfig) &&
              offsetof(cuda::LaunchConfiguration, stream) == offsetof(CUlaunchConfig, hStream) &&
              offsetof(cuda::LaunchConfiguration, attributes) == offsetof(CUlaunchConfig, attrs));
static_assert(cuda::kMapNoInterleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
static_assert(cuda::kMapNoSwizzle == CU_TENSOR_MAP_SWIZZLE_NONE);
static_assert(cuda::kMapSwizzle32 == CU_TENSOR_MAP_SWIZZLE_32B);
static_assert(cuda::kMapSwizzle64 == CU_TENSOR_MAP_SWIZZLE_64B);
static_assert(cuda::kMapSwizzle128 == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(cuda::kMapPromote128 == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(cuda::kMapZeroFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
static_assert(sizeof(cuda::TensorMap) == sizeof(CUtensorMap));
static_assert(alignof(cuda::TensorMap) >= alignof(CUtensorMap));
#endif

#ifdef NEREID_HAS_HIP_HEADER
#define CHECK_HIP(member, cuda, hip, ...) CHECK_FUNCTION(member, hip, __VA_ARGS__)
NEREID_COMMON_FUNCTIONS(CHECK_HIP)
#if HIP_VERSION_MAJOR >= 6
NEREID_OPTIONAL_FUNCTIONS(CHECK_HIP)
#endif
NEREID_HIP_FUNCTIONS(CHECK_FUNCTION)

static_assert(kErrorNoDevice == hipErrorNoDevice);
static_assert(kErrorLaunchOutOfResources == hipErrorLaunchOutOfResources);
static_assert(kErrorCooperativeLaunchTooLarge == hipErrorCooperativeLaunchTooLarge);
static_assert(kErrorCaptureImplicit == hipErrorStreamCaptureImplicit);
static_assert(kStreamNonBlocking == hipStreamNonBlocking);
static_assert(kPointerDeviceOrdinal == HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
static_assert(kFunctionLocalBytes == HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
static_assert(kFunctionRegisters == HIP_FUNC_ATTRIBUTE_NUM_REGS);
static_assert(kCaptureRelaxed == hipStreamCaptureModeRelaxed);
static_assert(kNotCapturing == hipStreamCaptureStatusNone);
static_assert(kHostMapped == hipHostMallocMapped);
static_assert(hip::kCacheBytes == hipDeviceAttributeL2CacheSize);
static_assert(hip::kMultiprocessors == hipDeviceAttributeMultiprocessorCount);
static_assert(hip::kSharedBytes == hipDeviceAttributeMaxSharedMemoryPerBlock);
static_assert(hip::kWarpSize == hipDeviceAttributeWarpSize);

constexpr hip::PropertiesLayout kLayout = hip::kPropertiesLayouts[HIP_VERSION_MAJOR >= 6 ? 0 : 1];
static_assert(kLayout.bytes == sizeof(hipDeviceProp_t));
static_assert(kLayout.architectureOffset == offsetof(hipDeviceProp_t, gcnArchName));
static_assert(hip::kArchitectureBytes == sizeof(hipDeviceProp_t::gcnArchName));
#endif

} // namespace
} // namespace nereid::vendor
