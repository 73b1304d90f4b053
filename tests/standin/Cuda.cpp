// The stand-in's contexts, modules and tensor maps, after the CUDA Driver API's reference.
#include "tests/standin/Elf.h"
#include "tests/standin/State.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>

namespace standin {

const char *const kDefaultDevices = "sm_90";
const int kVersion = 13000;

namespace {

constexpr uint32_t kDefaultSharedLimit = 48 * 1024;

struct ContextStack {
  std::array<const Context *, 16> entries{};
  size_t depth = 0;
};
thread_local ContextStack stack;

uint64_t contextCount = 0;

Context *makeContext(int device) {
  static auto *contexts = new std::deque<Context>;
  ++state().control.activeContexts;
  return &contexts->emplace_back(Context{device, ++contextCount});
}

Context *&primary(int device) {
  static auto *primaries = new std::map<int, Context *>;
  return (*primaries)[device];
}

int numberIn(std::string_view text) {
  size_t start = text.find_first_of("0123456789");
  return start == std::string_view::npos ? 0
                                         : std::atoi(std::string(text.substr(start, 12)).c_str());
}

int capability(int device) { return numberIn(state().chips[device].architecture); }

/// What follows `key` in `text`; empty if it is not there.
std::string_view after(std::string_view text, std::string_view key) {
  size_t start = text.find(key);
  return start == std::string_view::npos ? std::string_view() : text.substr(start + key.size());
}

/// The newest PTX, times ten, that a driver compiles: the PTX manual's release history.
int newestPtx(int version) {
  int minor = version % 1000 / 10;
  if (version >= 13000)
    return 90 + minor;
  return 80 + (minor < 6 ? minor : minor - 1);
}

/// `head` runs from an entry's name to its body.
Kernel parseEntry(std::string_view head) {
  Kernel kernel;
  kernel.name = head.substr(0, head.find_first_of("( \n"));
  uint32_t offset = 0;
  for (std::string_view rest = after(head, ".param"); !rest.empty(); rest = after(rest, ".param")) {
    std::string_view text = rest.substr(0, rest.find_first_of(",)"));
    bool isArray = text.find('[') != std::string_view::npos;
    uint32_t bytes = isArray ? numberIn(after(text, "[")) : numberIn(text) / 8;
    uint32_t alignment = isArray ? numberIn(after(text, ".align")) : bytes;
    offset = (offset + alignment - 1) / alignment * alignment;
    kernel.parameters.push_back({offset, bytes});
    offset += bytes;
  }
  kernel.requiredThreads = numberIn(after(head, ".reqntid"));
  if (uint32_t most = numberIn(after(head, ".maxntid")))
    kernel.maxThreads = most;
  return kernel;
}

int loadPtx(void **module, std::string_view ptx, std::string &log) {
  std::string_view version = after(ptx, ".version");
  std::string_view target = after(ptx, ".target");
  if (version.empty() || target.empty()) {
    log = "ptxas application ptx input, line 1; fatal   : Missing .version directive";
    return InvalidPtx;
  }
  if (numberIn(version) * 10 + numberIn(after(version, ".")) > newestPtx(state().control.version)) {
    log = "ptxas application ptx input, line 1; fatal   : Unsupported .version";
    return UnsupportedPtxVersion;
  }
  int chip = capability(currentContext()->device);
  bool isSpecific = target.substr(0, target.find_first_of(",\n")).ends_with('a');
  if (numberIn(target) > chip || (isSpecific && numberIn(target) != chip))
    return NoBinaryForGpu;
  std::vector<Kernel> kernels;
  for (auto rest = after(ptx, ".entry "); !rest.empty(); rest = after(rest, ".entry "))
    kernels.push_back(parseEntry(rest.substr(0, rest.find('{'))));
  return addModule(module, std::move(kernels), kDefaultSharedLimit);
}

/// A section `.nv.info.NAME` is a run of attributes: a format, a tag and 16 bits, which for format
/// 4 are the size of what follows.
Kernel parseKernelInfo(std::string_view name, std::string_view info) {
  enum { MaxThreads = 0x05, RequiredThreads = 0x10, ParameterInfo = 0x17 };
  Kernel kernel{.name = std::string(name), .isMachineCode = true};
  while (info.size() >= 4) {
    const char *data = info.data() + 4;
    if (info[1] == MaxThreads)
      kernel.maxThreads = readAt<uint32_t>(data, 0);
    if (info[1] == RequiredThreads)
      kernel.requiredThreads = readAt<uint32_t>(data, 0);
    if (info[1] == ParameterInfo) {
      size_t ordinal = readAt<uint16_t>(data, 4);
      kernel.parameters.resize(std::max(kernel.parameters.size(), ordinal + 1));
      kernel.parameters[ordinal] = {readAt<uint16_t>(data, 6), readAt<uint32_t>(data, 8) >> 18};
    }
    info.remove_prefix(4 + (info[0] == 4 ? readAt<uint16_t>(info.data(), 2) : 0));
  }
  return kernel;
}

int loadCubin(void **module, const void *image) {
  auto header = readAt<Elf64_Ehdr>(image, 0);
  // CUDA 13 moved the chip's number in the flags, and older drivers refuse its files.
  bool isNewLayout = header.e_ident[EI_ABIVERSION] >= 8;
  if (header.e_machine != EM_CUDA || (isNewLayout && state().control.version < 12080))
    return InvalidImage;
  int built = static_cast<int>((isNewLayout ? header.e_flags >> 8 : header.e_flags) & 0xFF);
  int chip = capability(currentContext()->device);
  if (built / 10 != chip / 10 || built > chip)
    return NoBinaryForGpu;
  std::vector<Kernel> kernels;
  for (auto [name, bytes] : readSections(image))
    if (name.starts_with(".nv.info."))
      kernels.push_back(parseKernelInfo(after(name, ".nv.info."), bytes));
  return addModule(module, std::move(kernels), kDefaultSharedLimit);
}

int load(void **module, const void *image, std::string &log) {
  if (!currentContext())
    return InvalidContext;
  if (currentContext()->id == 0)
    return ContextIsDestroyed;
  return isElf(image) ? loadCubin(module, image)
                      : loadPtx(module, static_cast<const char *>(image), log);
}

struct ErrorText {
  int code;
  const char *name;
  const char *text;
};

constexpr ErrorText kErrors[] = {
    {InvalidValue, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {NotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {NoDevice, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {InvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {InvalidImage, "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {InvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {NoBinaryForGpu, "CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image is available"},
    {InvalidPtx, "CUDA_ERROR_INVALID_PTX", "a PTX JIT compilation failed"},
    {UnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION", "unsupported toolchain"},
    {InvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "invalid resource handle"},
    {IllegalState, "CUDA_ERROR_ILLEGAL_STATE", "not possible in the present state"},
    {NotFound, "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
    {LaunchOutOfResources, "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "too many resources requested"},
    {LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {ContextIsDestroyed, "CUDA_ERROR_CONTEXT_IS_DESTROYED", "context is destroyed"},
    {CooperativeLaunchTooLarge, "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", "too many blocks"},
    {CaptureImplicit, "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", "would depend on a capturing stream"},
    {CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not permitted when capturing"},
    {CaptureInvalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "an error during capture"},
};

int describeError(int code, const char *ErrorText::*member, const char **result) {
  const ErrorText *found = std::ranges::find(kErrors, code, &ErrorText::code);
  *result = found == std::end(kErrors) ? nullptr : found->*member;
  return *result ? Success : InvalidValue;
}

} // namespace

Chip describeChip(std::string architecture) {
  int number = numberIn(architecture);
  uint32_t kibibytes = number == 80 || number == 87 ? 163 : number >= 90 && number < 120 ? 227 : 99;
  return {std::move(architecture), 32, kibibytes * 1024, 132};
}

const Context *currentContext() {
  return stack.depth == 0 ? nullptr : stack.entries[stack.depth - 1];
}

int checkLaunch(const Function &function, const Launch &launch) {
  bool fits = launch.grid[0] <= INT32_MAX && launch.grid[1] <= UINT16_MAX &&
              launch.grid[2] <= UINT16_MAX &&
              launch.dynamicSharedBytes <= function.maxDynamicShared;
  return fits ? Success : InvalidValue;
}

} // namespace standin

using namespace standin;

STANDIN_EXPORT int cuInit(unsigned flags) {
  STANDIN_ENTER;
  state().isInitialised = flags == 0 && !state().chips.empty();
  return flags != 0 ? InvalidValue : state().chips.empty() ? NoDevice : Success;
}

STANDIN_EXPORT int cuGetErrorName(int code, const char **name) {
  return describeError(code, &ErrorText::name, name);
}

STANDIN_EXPORT int cuGetErrorString(int code, const char **text) {
  return describeError(code, &ErrorText::text, text);
}

STANDIN_EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device) {
  STANDIN_ENTER;
  if (!isDevice(device))
    return InvalidDevice;
  const Chip &chip = state().chips[device];
  const std::map<int, uint32_t> values = {{8, kDefaultSharedLimit},
                                          {10, chip.waveSize},
                                          {16, chip.computeUnits},
                                          {38, 1U << 20},
                                          {75, capability(device) / 10},
                                          {76, capability(device) % 10},
                                          {97, chip.sharedBytes},
                                          {81, chip.sharedBytes + 1024},
                                          {12, 65536},
                                          {13, 1'000'000},
                                          {36, 1'000'000},
                                          {37, 1024}};
  if (!values.contains(attribute))
    return InvalidValue;
  *value = static_cast<int>(values.at(attribute));
  return Success;
}

STANDIN_EXPORT int cuDevicePrimaryCtxRetain(const Context **context, int device) {
  STANDIN_ENTER;
  if (!isDevice(device))
    return InvalidDevice;
  if (!primary(device))
    primary(device) = makeContext(device);
  if (primary(device)->id == 0)
    primary(device)->id = ++contextCount;
  *context = primary(device);
  return Success;
}

STANDIN_EXPORT int cuDevicePrimaryCtxReset_v2(int device) {
  STANDIN_ENTER;
  if (Context *context = primary(device)) {
    clearContext(*context);
    context->id = 0;
  }
  return Success;
}

STANDIN_EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  STANDIN_ENTER;
  *flags = 0;
  *active = primary(device) && primary(device)->id != 0 ? 1 : 0;
  return Success;
}

STANDIN_EXPORT int cuCtxPushCurrent_v2(const Context *context) {
  STANDIN_ENTER;
  if (!context || stack.depth == stack.entries.size())
    return InvalidValue;
  stack.entries[stack.depth++] = context;
  return Success;
}

STANDIN_EXPORT int cuCtxPopCurrent_v2(const Context **context) {
  STANDIN_ENTER;
  if (stack.depth == 0)
    return InvalidContext;
  *context = stack.entries[--stack.depth];
  return Success;
}

STANDIN_EXPORT int cuCtxCreate_v2(const Context **context, unsigned flags, int device) {
  STANDIN_ENTER;
  *context = makeContext(device);
  return cuCtxPushCurrent_v2(*context);
}

STANDIN_EXPORT int cuCtxGetCurrent(const Context **context) {
  STANDIN_ENTER;
  *context = currentContext();
  return Success;
}

// Triton's own launcher links these four.
STANDIN_EXPORT int cuCtxSetCurrent(const Context *context) {
  STANDIN_ENTER;
  stack.depth -= stack.depth == 0 ? 0 : 1;
  return context ? cuCtxPushCurrent_v2(context) : Success;
}
STANDIN_EXPORT int cuCtxGetLimit(size_t *, int) { return InvalidValue; }
STANDIN_EXPORT int cuCtxSetLimit(int, size_t) { return InvalidValue; }
STANDIN_EXPORT int cuFuncSetCacheConfig(void *, int) { return Success; }

STANDIN_EXPORT int cuCtxGetDevice(int *device) {
  STANDIN_ENTER;
  if (!currentContext())
    return InvalidContext;
  *device = currentContext()->device;
  return Success;
}

STANDIN_EXPORT int cuCtxGetId(const Context *context, unsigned long long *id) {
  STANDIN_ENTER;
  *id = context->id;
  return *id == 0 ? ContextIsDestroyed : Success;
}

STANDIN_EXPORT int cuModuleLoadData(void **module, const void *image) {
  STANDIN_ENTER;
  std::string log;
  return load(module, image, log);
}

STANDIN_EXPORT int cuModuleLoadDataEx(void **module, const void *image, unsigned count,
                                      const int *options, void **values) {
  enum { ErrorLog = 5, ErrorLogSize = 6 };
  STANDIN_ENTER;
  std::map<int, void *> given;
  for (unsigned i = 0; i < count; ++i)
    given[options[i]] = values[i];
  std::string log;
  int result = load(module, image, log);
  if (given[ErrorLog])
    std::snprintf(static_cast<char *>(given[ErrorLog]),
                  reinterpret_cast<size_t>(given[ErrorLogSize]), "%s", log.c_str());
  return result;
}

STANDIN_EXPORT int cuFuncSetAttribute(void *handle, int attribute, int value) {
  constexpr int kMaxDynamicShared = 8;
  STANDIN_ENTER;
  auto *function = find<Function>(handle);
  if (!function || attribute != kMaxDynamicShared ||
      static_cast<uint32_t>(value) > state().chips[function->context->device].sharedBytes)
    return InvalidValue;
  function->maxDynamicShared = value;
  return Success;
}

STANDIN_EXPORT int cuTensorMapEncodeTiled(void *result, int type, uint32_t rank, void *base,
                                          const uint64_t *extents, const uint64_t *strides,
                                          const uint32_t *box, const uint32_t *steps,
                                          int interleave, int swizzle, int promotion, int fill) {
  static constexpr uint8_t kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  STANDIN_ENTER;
  if (!currentContext())
    return InvalidContext;
  TensorMap map{reinterpret_cast<uintptr_t>(base)};
  if (reinterpret_cast<uintptr_t>(result) % 64 != 0 || map.base % 16 != 0 || rank == 0 ||
      rank > 5 || static_cast<size_t>(type) >= std::size(kElementBytes) || interleave != 0 ||
      fill != 0 || swizzle > 3 || promotion > 3)
    return InvalidValue;
  map.rank = rank;
  map.elementBytes = kElementBytes[type];
  map.swizzleBytes = swizzle == 0 ? 0 : 16 << swizzle;
  map.promotionBytes = promotion == 0 ? 0 : 32 << promotion;
  uint32_t rowBytes = box[0] * map.elementBytes;
  bool isValid = rowBytes % 16 == 0 && (swizzle == 0 || rowBytes <= map.swizzleBytes);
  double span = 0;
  for (uint32_t i = 0; i < rank; ++i) {
    uint64_t stride = i == 0 ? map.elementBytes : (map.strides[i - 1] = strides[i - 1]);
    isValid &= extents[i] != 0 && extents[i] <= uint64_t{1} << 32 && box[i] != 0 && box[i] <= 256 &&
               steps[i] == 1 && (i == 0 || stride % 16 == 0) && stride < uint64_t{1} << 40;
    map.extents[i] = extents[i];
    map.box[i] = box[i];
    span += static_cast<double>(extents[i] - 1) * static_cast<double>(stride);
  }
  map.flags = span >= 128 * 1024 ? 1 << 21 | 1 : 1;
  std::memset(result, 0, 128);
  std::memcpy(result, &map, sizeof map);
  return isValid ? Success : InvalidValue;
}
