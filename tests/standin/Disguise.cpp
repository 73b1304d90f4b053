// A CUDA driver that presents the GPU as an sm_120, and passes all else to the real one. Code for
// sm_120a is relabelled as sm_90a when it is loaded, so an H100 runs it as it is, or refuses an
// instruction that only the newer chip has.
#include "runtime/driver/VendorApi.h"

#include <dlfcn.h>

#include <string>

namespace {

template <class Function>
Function *driver(Function &, const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function *>(dlsym(library, name));
}

} // namespace

extern "C" [[gnu::visibility("default")]] int cuDeviceGetAttribute(int *value, int attribute,
                                                                   int device) {
  using namespace nereid::vendor::cuda;
  int code = driver(cuDeviceGetAttribute, __func__)(value, attribute, device);
  if (attribute == kMajor || attribute == kMinor)
    *value = attribute == kMajor ? 12 : 0;
  return code;
}

extern "C" [[gnu::visibility("default")]] int
cuModuleLoadDataEx(void **module, const void *image, unsigned count, int *options, void **values) {
  constexpr std::string_view kLabel = ".target sm_120a";
  std::string text = static_cast<const char *>(image);
  if (size_t place = text.find(kLabel); place != std::string::npos)
    text.replace(place, kLabel.size(), ".target sm_90a");
  return driver(cuModuleLoadDataEx, __func__)(module, text.c_str(), count, options, values);
}
