// One compile's request and result, and how the disk cache stores them.
#pragma once

#include "compiler/frontend/SourceModule.h"
#include "compiler/pipeline/Compile.h"

#include <nereid/call.h>

namespace nereid::jit {

struct Request {
  std::string kernel;
  frontend::Signature signature;
  CompileOptions options;
  Paths paths = Paths::AsGiven;
};

struct Code {
  Request request;
  std::shared_ptr<const KernelImage> image;
  std::vector<Remark> remarks;
  std::string bitcode;
  Effects effects;
};

/// Replaces a count of 0 by its default, where that is the same on every target.
Options withDefaults(Options options);
CompileOptions toCompileOptions(const Options &options, const Target &target);
Options toOptions(const CompileOptions &options);

/// Equal for two requests to one module only if they give the same code.
std::string localKey(const Request &request);
/// Covers all that the code depends on: the request, what the front end makes of it, and this build
/// of the compiler.
Result<std::string> cacheKey(const frontend::SourceModule &source, const Request &request);

std::string serialize(const Code &code);
std::optional<Code> deserialize(const Request &request, std::string_view bytes);

} // namespace nereid::jit
