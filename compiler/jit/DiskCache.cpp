#include "compiler/jit/DiskCache.h"

#include "compiler/jit/Files.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Path.h>

#include <algorithm>
#include <fcntl.h>
#include <sys/stat.h>
#include <vector>

namespace nereid::jit {
namespace {

namespace fs = llvm::sys::fs;

constexpr unsigned kFolders = 16;
constexpr size_t kDigestDigits = 64;

std::string digest(std::string_view first, std::string_view second = {}) {
  llvm::BLAKE3 hasher;
  hasher.update(llvm::StringRef(first));
  hasher.update(llvm::StringRef(second));
  return llvm::toHex(hasher.final<kDigestDigits / 2>(), /*LowerCase=*/true);
}

/// An entry, or what a killed writer left of one. Other files in the folder are not ours to remove.
bool isOurs(llvm::StringRef name) {
  name = name.split('.').first;
  return name.size() == kDigestDigits && llvm::all_of(name, llvm::isHexDigit);
}

void shrink(const std::string &folder, uint64_t maxBytes) {
  struct File {
    llvm::sys::TimePoint<> used;
    uint64_t bytes;
    std::string path;
  };
  std::vector<File> files;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    llvm::ErrorOr<fs::basic_file_status> status = it->status();
    if (!status || !isOurs(llvm::sys::path::filename(it->path())))
      continue;
    files.push_back({status->getLastModificationTime(), status->getSize(), it->path()});
    total += status->getSize();
  }
  std::ranges::sort(files, {}, &File::used);
  for (const File &file : files) {
    if (total <= maxBytes)
      break;
    if (!fs::remove(file.path))
      total -= file.bytes;
  }
}

} // namespace

DiskCache::DiskCache(std::string folder, uint64_t maxBytes)
    : root(std::move(folder)), maxBytes(maxBytes) {}

DiskCache DiskCache::configure(const std::optional<std::string> &folder) {
  uint64_t maxBytes = kDefaultBytes;
  uint32_t megabytes = 0;
  if (const char *size = std::getenv("NEREID_CACHE_MB"))
    if (!llvm::StringRef(size).getAsInteger(10, megabytes))
      maxBytes = uint64_t{megabytes} << 20;
  if (folder)
    return DiskCache(*folder, maxBytes);
  if (const char *named = std::getenv("NEREID_CACHE_DIR"))
    return DiskCache(named, maxBytes);
  llvm::SmallString<128> path;
  if (!llvm::sys::path::cache_directory(path))
    return DiskCache("");
  llvm::sys::path::append(path, "nereid");
  return DiskCache(std::string(path), maxBytes);
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  if (!isEnabled())
    return std::nullopt;
  std::string name = digest(key);
  std::string path = root + "/" + name[0] + "/" + name;
  if (!fs::is_regular_file(path))
    return std::nullopt;
  Result<std::string> bytes = readFile(path);
  if (!bytes || bytes->size() < kDigestDigits)
    return std::nullopt;
  std::string value = bytes->substr(kDigestDigits);
  if (!bytes->starts_with(digest(name, value)))
    return std::nullopt;
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return value;
}

void DiskCache::write(std::string_view key, std::string_view value) const {
  uint64_t share = maxBytes / kFolders;
  if (!isEnabled() || kDigestDigits + value.size() > share)
    return;
  std::string name = digest(key);
  std::string folder = root + "/" + name[0];
  std::string path = folder + "/" + name;
  // Writing to a pipe in an entry's place would wait for ever.
  if (bool isOdd = false; !fs::is_other(path, isOdd) && isOdd)
    return;
  if (!fs::create_directories(folder) && replaceFile(path, digest(name, value).append(value)))
    shrink(folder, share);
}

} // namespace nereid::jit
