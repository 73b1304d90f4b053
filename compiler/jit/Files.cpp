#include "compiler/jit/Files.h"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <fcntl.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace nereid::jit {
namespace {

Error failure(const std::string &path, int code) {
  return Error("cannot write '" + path + "': " + std::generic_category().message(code));
}

/// Closes `descriptor`, and gives 0 or an error number.
int writeAndClose(int descriptor, std::string_view bytes) {
  int code = 0;
  while (!bytes.empty() && code == 0) {
    ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0)
      bytes.remove_prefix(written);
    else if (errno != EINTR)
      code = errno;
  }
  return ::close(descriptor) != 0 && code == 0 ? errno : code;
}

} // namespace

Status replaceFile(const std::string &path, std::string_view bytes) {
  struct stat old{};
  bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // Renaming would replace a pipe or a device, such as /dev/stdout.
    int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    int code = descriptor < 0 ? errno : writeAndClose(descriptor, bytes);
    return code == 0 ? Status() : failure(path, code);
  }
  std::string destination = path;
  if (char *resolved = exists ? ::realpath(path.c_str(), nullptr) : nullptr) {
    destination = resolved;
    std::free(resolved);
  }

  static std::atomic<unsigned> counter;
  std::string temporary;
  int descriptor = -1;
  do {
    temporary = destination + "." + std::to_string(::getpid()) + "-" + std::to_string(counter++);
    descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor < 0 && errno == EEXIST);
  if (descriptor < 0)
    return failure(path, errno);
  if (exists)
    ::fchmod(descriptor, old.st_mode);
  int code = writeAndClose(descriptor, bytes);
  if (code == 0 && std::rename(temporary.c_str(), destination.c_str()) != 0)
    code = errno;
  if (code == 0)
    return {};
  ::unlink(temporary.c_str());
  return failure(path, code);
}

} // namespace nereid::jit
