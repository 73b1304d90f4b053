// A bounded store of blobs that many processes share without locks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace nereid::jit {

/// Nothing here fails: whatever is wrong with the disk or with an entry reads as a miss.
///
/// An entry is a file named by the digest of its key, holding a checksum of that name and the
/// value, then the value. The digest's first digit picks one of 16 folders. Each folder keeps to
/// its share of the size by dropping the entries used longest ago, so a write scans only that one.
class DiskCache {
public:
  static constexpr uint64_t kDefaultBytes = uint64_t{1} << 30;

  /// An empty `folder` turns the cache off.
  explicit DiskCache(std::string folder, uint64_t maxBytes = kDefaultBytes);
  /// Takes what `folder` leaves open from the environment.
  static DiskCache configure(const std::optional<std::string> &folder);

  bool isEnabled() const { return !root.empty(); }
  std::optional<std::string> read(std::string_view key) const;
  void write(std::string_view key, std::string_view value) const;

private:
  std::string root;
  uint64_t maxBytes;
};

} // namespace nereid::jit
