// LLD takes only paths, so it gets those of descriptors. Its output is a pipe, because for a
// regular file it would need a folder to write in, and would replace the host's signal handlers.
#include "compiler/backend/amd/Linker.h"

#include "runtime/Locks.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/raw_ostream.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

namespace nereid::backend {
namespace {

Error cannotLink(std::error_code failure) {
  return Error("cannot run the linker: " + failure.message(), Error::Kind::Resources);
}

Status runLld(int input, int output) {
  std::string from = "/proc/self/fd/" + std::to_string(input);
  std::string to = "/proc/self/fd/" + std::to_string(output);
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  lld::Result result = lld::lldMain(
      {"ld.lld", "-shared", "--no-undefined", "--threads=1", from.c_str(), "-o", to.c_str()},
      stream, stream, {{lld::Gnu, &lld::elf::link}});
  return result.retCode == 0 ? Status() : Error("LLD: " + messages, Error::Kind::Internal);
}

} // namespace

Result<std::string> linkCodeObject(llvm::StringRef object) {
  int descriptor = memfd_create("nereid", MFD_CLOEXEC);
  if (descriptor < 0)
    return cannotLink(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream input(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
  input << object;
  if (std::error_code failure = input.error()) {
    input.clear_error();
    return cannotLink(failure);
  }

  // LLD's state is global. The lock also keeps a forked child from holding the pipe open.
  static Mutex mutex;
  std::lock_guard lock(mutex);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return cannotLink(llvm::errnoAsErrorCode());
  llvm::scope_exit closeReadEnd([&] { close(ends[0]); });
  Status status;
  std::thread linker;
  try {
    // A new thread each time, since LLD keeps a link's sections until its thread ends.
    linker = std::thread([&] {
      status = runLld(descriptor, ends[1]);
      close(ends[1]);
    });
  } catch (const std::system_error &failure) {
    close(ends[1]);
    return cannotLink(failure.code());
  }
  llvm::SmallString<0> linked;
  llvm::Error unread = llvm::sys::fs::readNativeFileToEOF(ends[0], linked);
  linker.join();
  if (unread)
    return cannotLink(llvm::errorToErrorCode(std::move(unread)));
  if (!status)
    return status.error();
  return std::string(linked);
}

} // namespace nereid::backend
