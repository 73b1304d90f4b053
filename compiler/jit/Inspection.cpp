#include "compiler/jit/Inspection.h"

#include "compiler/backend/Backend.h"
#include "compiler/jit/Dispatcher.h"
#include "compiler/jit/Ptxas.h"
#include "compiler/jit/Resources.h"

namespace nereid {

Result<Compilation> jit::compileWithText(const Unit &unit, const Request &request) {
  Request withText = request;
  withText.options.keepText = true;
  return unit.compileAfresh(withText);
}

static Result<KernelResources> measure(const KernelImage &image, const Target &target,
                                       std::string_view assembly) {
  Result<jit::Assembled> assembled =
      backend::needsAssembler(target) && jit::findPtxas() ? jit::runPtxas(image) : jit::Assembled();
  if (!assembled)
    return assembled.error();
  return jit::measureResources(image, target, assembly, assembled->log);
}

const std::string &CompiledKernel::name() const { return state->code->request.kernel; }
const std::string &CompiledKernel::target() const { return state->code->image->target; }
std::string CompiledKernel::signature() const { return state->code->request.signature.str(); }

std::vector<SourceRemark> CompiledKernel::remarks() const {
  return state->kernel->unit.render(state->code->remarks);
}

Result<std::string> CompiledKernel::text(Stage stage) const {
  const jit::Code &code = *state->code;
  if (stage == Stage::Assembly && backend::needsAssembler(*code.request.options.target))
    return code.image->code;
  Turn::Taken turn(state->turn);
  if (!turn.status())
    return turn.status().error();
  if (!state->texts) {
    Result<Compilation> made = jit::compileWithText(state->kernel->unit, code.request);
    if (!made)
      return made.error();
    ForkFence fence;
    std::scoped_lock lock(fence);
    state->texts = std::move(*made);
  }
  const Compilation &texts = *state->texts;
  return stage == Stage::Tile   ? texts.tile
         : stage == Stage::Wave ? texts.wave
         : stage == Stage::Llvm ? texts.llvm
                                : texts.assembly;
}

Result<std::string> CompiledKernel::binary() const {
  const jit::Code &code = *state->code;
  if (!backend::needsAssembler(*code.request.options.target))
    return code.image->code;
  Result<jit::Assembled> assembled = jit::runPtxas(*code.image);
  if (!assembled)
    return assembled.error();
  return std::move(assembled->cubin);
}

Result<KernelResources> CompiledKernel::resources() const {
  const jit::Code &code = *state->code;
  Result<std::string> assembly = text(Stage::Assembly);
  if (!assembly)
    return assembly.error();
  const Target &target = *code.request.options.target;
  Result<KernelResources> resources = measure(*code.image, target, *assembly);
  size_t number = 0;
  for (const KernelImage *image = code.image->merged.get(); resources && image;
       image = image->merged.get()) {
    // Reading the text has compiled it again, unless the code is text itself.
    Result<KernelResources> merged = measure(
        *image, target,
        backend::needsAssembler(target) ? image->code : state->texts->mergedAssemblies[number++]);
    if (!merged)
      return merged;
    resources->merged.push_back(std::move(*merged));
  }
  return resources;
}

} // namespace nereid
