#include "runtime/bundle/Packing.h"

#include "runtime/bundle/Encoding.h"

#include <cstdint>
#include <cstring>
#include <dlfcn.h>

/// `ZSTD_decompress`, of the private copy that runtime/CMakeLists.txt puts in the archive.
extern "C" [[gnu::visibility("hidden")]] size_t nereidDecompress(void *to, size_t capacity,
                                                                 const void *from, size_t size);

namespace nereid {
namespace {

/// What `n` packed bytes may hold: `kFreeBytes + n * kMaxRatio`.
constexpr uint64_t kFreeBytes = 4 << 20;
constexpr uint64_t kMaxRatio = 128;

constexpr uint32_t kSkippableFrame = 0x184D2A50; // RFC 8878, 3.1.2

using Decoder = decltype(&nereidDecompress);

Decoder findDecoder() {
#ifdef NEREID_OPENS_ZSTD
  void *library = dlopen("libzstd.so.1", RTLD_NOW | RTLD_LOCAL);
  return library ? reinterpret_cast<Decoder>(dlsym(library, "ZSTD_decompress")) : nullptr;
#else
  return nereidDecompress;
#endif
}

template <class T>
std::string bytesOf(T number) {
  return {reinterpret_cast<const char *>(&number), sizeof number};
}

} // namespace

Result<std::string> pack(std::string_view bytes, Compressor compress) {
  if (!compress)
    return bytesOf(uint64_t{0}).append(bytes);
  Result<std::string> frames = compress(bytes);
  if (!frames)
    return frames;
  // Variants that are much alike can shrink by more than a reader allows.
  if (bytes.size() > kFreeBytes + frames->size() * kMaxRatio) {
    auto padding = static_cast<uint32_t>((bytes.size() - kFreeBytes) / kMaxRatio - frames->size());
    *frames += bytesOf(kSkippableFrame) + bytesOf(padding) + std::string(padding, '\0');
  }
  return bytesOf(uint64_t{bytes.size()}) + *frames;
}

Result<std::string> unpack(const encoding::FileType &type, std::string_view packed) {
  auto damaged = [&](const std::string &detail) { return encoding::damaged(type, detail); };
  uint64_t size = 0;
  if (packed.size() < sizeof size)
    return damaged("it does not give the size of its contents");
  std::memcpy(&size, packed.data(), sizeof size);
  packed.remove_prefix(sizeof size);
  if (size == 0)
    return std::string(packed);
  if (size > kFreeBytes + packed.size() * kMaxRatio)
    return damaged("it claims that " + std::to_string(packed.size()) + " bytes unpack to " +
                   std::to_string(size));
  Decoder decode = findDecoder();
  if (!decode)
    return Error("the bundle is compressed, and libzstd.so.1 is not installed");
  std::string bytes(size, '\0');
  if (decode(bytes.data(), size, packed.data(), packed.size()) != size)
    return damaged("its contents do not unpack to " + std::to_string(size) + " bytes");
  return bytes;
}

} // namespace nereid
