#include "compiler/jit/Ptxas.h"

#include "compiler/jit/Background.h"
#include "compiler/jit/Files.h"
#include "runtime/Compatibility.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>

namespace nereid::jit {

std::optional<std::string> findPtxas() {
  if (const char *named = std::getenv("NEREID_PTXAS"))
    return *named ? std::optional<std::string>(named) : std::nullopt;
  if (llvm::ErrorOr<std::string> found = llvm::sys::findProgramByName("ptxas"))
    return *found;
  const char *home = std::getenv("CUDA_HOME");
  std::string path = std::string(home ? home : "/usr/local/cuda") + "/bin/ptxas";
  return llvm::sys::fs::can_execute(path) ? std::optional(path) : std::nullopt;
}

static Result<Assembled> assemble(const KernelImage &image) {
  std::optional<std::string> program = findPtxas();
  if (!program)
    return Error(
        "a cubin needs ptxas, which was not found; put it on the path or set NEREID_PTXAS");
  llvm::SmallString<128> made;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("nereid", made))
    return Error("cannot make a temporary folder for ptxas: " + error.message());
  std::string folder(made);
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  std::string input = folder + "/kernel.ptx", output = folder + "/kernel.cubin";
  std::string logPath = folder + "/log", failure;
  if (Status status = replaceFile(input, image.code); !status)
    return status.error();
  int exitCode = llvm::sys::ExecuteAndWait(
      *program, {*program, "-v", "--gpu-name", image.target, input, "-o", output}, std::nullopt,
      {llvm::StringRef(), llvm::StringRef(logPath), llvm::StringRef(logPath)}, 0, 0, &failure);
  Result<std::string> log = readFile(logPath);
  if (exitCode != 0 || !log)
    return Error("'" + *program + "' failed on '" + image.name + "': " + failure +
                     (log ? llvm::StringRef(*log).trim().str() : ""),
                 log && lacksRegisters(*log) ? Error::Kind::Resources : Error::Kind::Input);
  Result<std::string> cubin = readFile(output);
  if (!cubin)
    return cubin.error();
  return Assembled{std::move(*cubin), std::move(*log)};
}

Status setCubins(KernelImage &image, bool wanted) {
  Result<Assembled> assembled = wanted ? runPtxas(image) : Assembled();
  if (!assembled)
    return assembled.error();
  image.cubin = std::move(assembled->cubin);
  if (!image.merged)
    return {};
  auto merged = std::make_shared<KernelImage>(*image.merged);
  image.merged = merged;
  return setCubins(*merged, wanted);
}

Result<Assembled> runPtxas(const KernelImage &image) {
  return interruptibly([image] { return assemble(image); });
}

} // namespace nereid::jit
