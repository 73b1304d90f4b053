#include "compiler/backend/Linker.h"

#include <lld/Common/Driver.h>
#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/MemoryBuffer.h>

#include <fcntl.h>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

LLD_HAS_DRIVER(elf)

namespace nereid::backend {
namespace {

/// More than the tables and the page alignment that linking adds to an object.
constexpr size_t kGrowth = 32768;

std::string pathOf(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

Error fileError(std::error_code failure) {
  return Error("cannot make a file for the linker: " + failure.message(), Error::Kind::Resources);
}

/// Falls back on the caller's thread if the system has no other to give.
void runOnOwnThread(llvm::function_ref<void()> work) {
  auto start = [](void *given) -> void * {
    (*static_cast<llvm::function_ref<void()> *>(given))();
    return nullptr;
  };
  if (pthread_t thread{}; pthread_create(&thread, nullptr, start, &work) == 0)
    pthread_join(thread, nullptr);
  else
    work();
}

Status runLld(const std::string &input, const std::string &output) {
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex turn;
  std::lock_guard lock(turn);
  lld::Result result{};
  // LLD keeps each link's sections until the thread ends.
  runOnOwnThread([&] {
    result = lld::lldMain(
        {"ld.lld", "-shared", "--no-undefined", "--threads=1", input.c_str(), "-o", output.c_str()},
        stream, stream, {{lld::Gnu, &lld::elf::link}});
  });
  if (result.retCode != 0)
    return Error("LLD: " + messages, Error::Kind::Internal);
  return {};
}

Result<std::string> linkThroughFile(const std::string &input) {
  llvm::SmallString<64> path;
  if (std::error_code failure = llvm::sys::fs::createTemporaryFile("nereid", "hsaco", path))
    return fileError(failure);
  llvm::FileRemover remover(path);
  if (Status linked = runLld(input, std::string(path)); !linked)
    return linked.error();
  auto contents = llvm::MemoryBuffer::getFile(path);
  if (!contents)
    return fileError(contents.getError());
  return (*contents)->getBuffer().str();
}

/// LLD replaces a regular file by renaming, which a memory file does not allow, but it writes to a
/// pipe in place. An output too large for any pipe goes through the temporary folder.
Result<std::string> linkThroughPipe(const std::string &input, size_t capacity) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    return fileError(llvm::errnoAsErrorCode());
  llvm::scope_exit closeEnds([&] { llvm::for_each(ends, close); });
  if (fcntl(ends[1], F_SETPIPE_SZ, static_cast<int>(capacity)) < 0)
    return linkThroughFile(input);
  if (Status linked = runLld(input, pathOf(ends[1])); !linked)
    return linked.error();

  std::string linked;
  std::array<char, 16384> chunk{};
  for (ssize_t count = 0; (count = read(ends[0], chunk.data(), chunk.size())) > 0;)
    linked.append(chunk.data(), count);
  return linked;
}

} // namespace

Result<std::string> linkCodeObject(llvm::StringRef object) {
  int descriptor = memfd_create("nereid", MFD_CLOEXEC);
  if (descriptor < 0)
    return fileError(llvm::errnoAsErrorCode());
  llvm::raw_fd_ostream input(descriptor, /*shouldClose=*/true, /*unbuffered=*/true);
  input << object;
  if (std::error_code failure = input.error()) {
    input.clear_error();
    return fileError(failure);
  }
  return linkThroughPipe(pathOf(descriptor), 2 * object.size() + kGrowth);
}

} // namespace nereid::backend
