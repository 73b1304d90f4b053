// What stands behind a `CompiledKernel`.
#pragma once

#include "compiler/jit/Unit.h"

namespace nereid::jit {

struct Inspection {
  Inspection(std::shared_ptr<Dispatcher> kernel, std::shared_ptr<const Code> code)
      : kernel(std::move(kernel)), code(std::move(code)) {}

  const std::shared_ptr<Dispatcher> kernel;
  const std::shared_ptr<const Code> code;
  Turn turn;
  std::optional<Compilation> texts;
};

Result<Compilation> compileWithText(const Unit &unit, const Request &request);

} // namespace nereid::jit
