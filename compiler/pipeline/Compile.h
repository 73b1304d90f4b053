// The whole compiler as one function.
#pragma once

#include "compiler/common/CompileOptions.h"
#include "compiler/common/Remark.h"
#include "runtime/KernelImage.h"

#include <string>
#include <vector>

namespace nereid {
namespace frontend {
class SourceModule;
struct Signature;
} // namespace frontend

/// Which run-time arguments a kernel may load and store through, as `Roots`.
struct Effects {
  uint64_t reads = 0;
  uint64_t writes = 0;
};

struct Compilation {
  KernelImage image;
  Effects effects;
  std::vector<Remark> remarks;
  std::string tile;
  std::string wave;
  std::string llvm;
  std::string assembly;
  std::vector<std::string> mergedAssemblies; ///< In the order of `KernelImage::merged`.
  /// The optimised module, exactly as the back end received it, and that of the merged kernel.
  std::string bitcode;
};

/// Gives those two. The second is empty if the image has no merged kernel.
std::pair<std::string_view, std::string_view> splitBitcode(const KernelImage &image,
                                                           std::string_view bitcode);

/// How line tables and device messages name a source file.
enum class Paths : uint8_t { AsGiven, WithoutFolders };

/// Safe to call from many threads, on one module too.
Result<Compilation> compile(const frontend::SourceModule &module, std::string_view kernel,
                            const frontend::Signature &signature, const CompileOptions &options,
                            Paths paths = Paths::AsGiven);

} // namespace nereid
