// Runs passes on MLIR text: `nereid-opt --target=sm_90a --assign-layouts kernel.mlir`.
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Pipeline.h"
#include "compiler/transforms/ShortLoops.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

using namespace mlir;
using namespace nereid;

namespace {

struct Flags {
  llvm::cl::opt<std::string> target{"target", llvm::cl::desc("The chip"), llvm::cl::init("sm_90a")};
  llvm::cl::opt<unsigned> waves{"num-warps", llvm::cl::desc("Waves in a program"),
                                llvm::cl::init(4)};
  llvm::cl::opt<unsigned> stages{"num-stages", llvm::cl::desc("Pipeline stages")};
  llvm::cl::opt<bool> plain{"plain", llvm::cl::desc("Add no launch guards")};
  llvm::cl::opt<bool> exact{"no-reassociate", llvm::cl::desc("Keep the rounding of floats")};
  llvm::cl::opt<bool> remarks{"remarks", llvm::cl::desc("Print remarks and guards")};
};

using Transform = std::function<LogicalResult(tile::KernelOp, KernelContext &)>;

class KernelPass : public PassWrapper<KernelPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KernelPass)

  KernelPass(StringRef name, Transform transform, const Flags &flags)
      : name(name), transform(std::move(transform)), flags(flags) {}

  StringRef getArgument() const override { return name; }
  StringRef getDescription() const override { return "See compiler/transforms/Passes.h"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<wave::WaveDialect>();
  }

  void runOnOperation() override {
    Result<const Target *> target = findTarget(flags.target.getValue());
    if (!target) {
      emitError(getOperation().getLoc(), target.error().message());
      signalPassFailure();
      return;
    }
    for (tile::KernelOp kernel : getOperation().getOps<tile::KernelOp>()) {
      KernelContext context({.target = *target,
                             .numWarps = flags.waves,
                             .numStages = flags.stages,
                             .speculate = !flags.plain,
                             .reassociate = !flags.exact});
      if (failed(transform(kernel, context)))
        signalPassFailure();
      if (flags.remarks)
        printRemarks(kernel, context);
    }
  }

private:
  static void printRemarks(tile::KernelOp kernel, const KernelContext &context) {
    for (const Remark &remark : context.remarks)
      llvm::outs() << "// " << kernel.getSymbol() << ": remark: " << remark.message << "\n";
    for (const PlanGuard &guard : context.plan.current().guards)
      llvm::outs() << "// " << kernel.getSymbol() << ": guard: " << guard.requirement << "\n";
  }

  StringRef name;
  Transform transform;
  const Flags &flags;
};

} // namespace

int main(int argc, char **argv) {
  Flags flags;
  auto add = [&](StringRef name, const Transform &transform) {
    registerPass([=, &flags] { return std::make_unique<KernelPass>(name, transform, flags); });
  };
  const std::pair<StringRef, void (*)(tile::KernelOp, KernelContext &)> passes[] = {
      {"simplify", simplify},
      {"carry-offsets", carryOffsets},
      {"unroll-short-loops", unrollShortLoops},
      {"narrow-indices", narrowIndices},
      {"fold-softmax-scale", foldSoftmaxScale},
      {"skip-whole-masks", skipWholeMasks},
      {"recover-views", recoverViews},
      {"stop-at-assertions", stopAtAssertions},
      {"assign-layouts", assignLayouts},
      {"sink-sums", sinkSums},
      {"specialize-waves", specializeWaves},
      {"pipeline-loads", pipelineLoads},
      {"shorten-buffers", shortenBuffers},
      {"schedule-products", scheduleProducts},
      {"branch-rare-selects", branchRareSelects},
      {"allocate-shared", allocateShared},
      {"place-barriers", placeBarriers},
      {"order-programs", orderPrograms},
      {"budget-registers", budgetRegisters},
      {"pass-grid-sizes", passGridSizes},
      {"optimize-tiles", optimizeTiles}};
  for (auto [name, pass] : passes)
    add(name, [pass](tile::KernelOp kernel, KernelContext &context) {
      pass(kernel, context);
      return success();
    });
  add("place-on-waves", placeOnWaves);

  DialectRegistry registry;
  registry.insert<tile::TileDialect, wave::WaveDialect, arith::ArithDialect, scf::SCFDialect>();
  return asMainReturnCode(MlirOptMain(argc, argv, "Nereid's passes\n", registry));
}
