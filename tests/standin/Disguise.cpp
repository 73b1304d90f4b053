// A CUDA driver that presents the GPU as an sm_120, and passes all else to the real one. Code for
// sm_120a is relabelled as sm_90a when it is loaded, and the newer chip's scalar
// shorthands are spelled out. An H100 then runs it, or refuses an instruction that it lacks.
#include "runtime/driver/VendorApi.h"

#include <dlfcn.h>

#include <regex>
#include <string>

namespace {

template <class Function>
Function *driver(Function &, const char *name) {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function *>(dlsym(library, name));
}

/// Extrema of three floats, and arithmetic that widens 16-bit operands.
std::string spellOut(std::string text) {
  const std::string next = R"(,\s*([^,;]+))";
  const std::pair<std::string, const char *> rules[] = {
      {R"(((?:max|min)(?:\.NaN)?\.f32)\s+([^,;]+))" + next + next + next + ";",
       "{ .reg .f32 one; $1 one, $3, $4; $1 $2, one, $5; }"},
      {R"(((?:add|sub)(?:\.rn)?\.f32)\.(b?f16)\s+([^,;]+))" + next + next + ";",
       "{ .reg .f32 one; cvt.f32.$2 one, $4; $1 $3, one, $5; }"},
      {R"((fma\.rn\.f32)\.(b?f16)\s+([^,;]+))" + next + next + next + ";",
       "{ .reg .f32 one, two; cvt.f32.$2 one, $4; cvt.f32.$2 two, $5; $1 $3, one, two, $6; }"}};
  for (const auto &[pattern, replacement] : rules)
    text = std::regex_replace(text, std::regex(pattern), replacement);
  return text;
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
    text = spellOut(text.replace(place, kLabel.size(), ".target sm_90a"));
  return driver(cuModuleLoadDataEx, __func__)(module, text.c_str(), count, options, values);
}
