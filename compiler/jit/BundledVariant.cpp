#include "compiler/jit/BundledVariant.h"

#include "compiler/backend/Backend.h"
#include "compiler/jit/Ptxas.h"
#include "compiler/jit/Requirements.h"

#include <llvm/ADT/STLExtras.h>

namespace nereid::jit {
namespace {

Status compileImage(Unit &unit, const Request &request, Extras extras,
                    std::shared_ptr<const KernelImage> &result, std::string &ir) {
  auto code = unit.compile(request, {CompileEvent::Cause::Request, "it goes into a bundle"});
  if (!code)
    return code.error();
  auto image = std::make_shared<KernelImage>(*(*code)->image);
  bool assembles = extras.cubins && backend::needsAssembler(*request.options.target) && findPtxas();
  if (Status status = setCubins(*image, assembles); !status)
    return status;
  result = std::move(image);
  ir = (*code)->bitcode;
  return {};
}

} // namespace

Result<BundleVariant> compileVariant(Dispatcher &kernel, Request request, Extras extras) {
  request.paths = Paths::WithoutFolders;
  request.options.keepBitcode = extras.ir;
  BundleVariant variant{request.signature.str(), request.options.numWarps,
                        request.options.numStages};
  Status status = compileImage(kernel.unit, request, extras, variant.image, variant.imageIr);
  if (status && variant.image->plan.needsFallback()) {
    request.options.speculate = false;
    status = compileImage(kernel.unit, request, extras, variant.plain, variant.plainIr);
  }
  if (!status)
    return status.error();

  uint32_t passed = 0;
  for (const auto &[i, parameter] : llvm::enumerate(kernel.function.parameters)) {
    if (i >= request.signature.entries.size())
      return kernel.unit.errorAt(parameter.location, "a bundle cannot hold the default of '" +
                                                         parameter.name + "'; give a value");
    Result<BundleRequirement> requirement =
        toRequirement(request.signature.entries[i], Caller::Bundle, passed);
    if (!requirement)
      return kernel.unit.errorAt(parameter.location, requirement.error().message());
    variant.requirements.push_back(std::move(*requirement));
  }
  return variant;
}

} // namespace nereid::jit
