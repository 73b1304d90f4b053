#include "compiler/pipeline/Pipeline.h"

#include "compiler/schedule/Passes.h"
#include "compiler/transforms/Passes.h"

#include <mlir/Pass/PassRegistry.h>

using namespace mlir;

namespace nereid {
namespace {

enum class Outcome : uint8_t { Unchanged, Changed, Failed };

/// Lets a pass give nothing, whether it changed anything, or whether it succeeded.
template <auto Function>
Outcome run(tile::KernelOp kernel, KernelContext &context) {
  using Given = decltype(Function(kernel, context));
  if constexpr (std::is_same_v<Given, bool>)
    return Function(kernel, context) ? Outcome::Changed : Outcome::Unchanged;
  else if constexpr (std::is_same_v<Given, LogicalResult>)
    return succeeded(Function(kernel, context)) ? Outcome::Changed : Outcome::Failed;
  else
    Function(kernel, context);
  return Outcome::Changed;
}

struct Entry {
  StringLiteral name;
  Outcome (*function)(tile::KernelOp, KernelContext &);
  bool isOptional;
  bool needsLayouts = false;
};

constexpr bool kOptional = true, kAlways = false, kPlaced = true;
constexpr Entry kSimplify{"simplify", run<simplify>, kAlways};

/// `simplify` follows each of these that changes something.
constexpr Entry kTilePasses[] = {
    {"normalize-loops", run<normalizeLoops>, kOptional},
    {"carry-offsets", run<carryOffsets>, kOptional},
    {"unroll-short-loops", run<unrollShortLoops>, kOptional},
    {"narrow-indices", run<narrowIndices>, kOptional},
    // It also guards exponents against fusion.
    {"fold-softmax-scale", run<foldSoftmaxScale>, kAlways},
    {"fold-product-scales", run<foldProductScales>, kOptional},
    {"skip-whole-masks", run<skipWholeMasks>, kOptional},
    {"recover-views", run<recoverViews>, kOptional},
    {"narrow-comparisons", run<narrowComparisons>, kOptional},
    {"carry-quotients", run<carryQuotients>, kOptional},
};

constexpr Entry kWavePasses[] = {
    {"trim-padding", run<trimPadding>, kOptional},
    {"stop-at-assertions", run<stopAtAssertions>, kAlways},
    {"assign-layouts", run<assignLayouts>, kAlways},
    {"sink-sums", run<sinkSums>, kOptional, kPlaced},
    {"cluster-loads", run<clusterLoads>, kOptional, kPlaced},
    {"branch-selects", run<branchSelects>, kOptional, kPlaced},
    {"check-overlaps", run<checkOverlaps>, kOptional, kPlaced},
    {"schedule", run<schedule>, kAlways, kPlaced},
    {"allocate-shared", run<allocateShared>, kAlways, kPlaced},
    {"place-waits", run<placeWaits>, kAlways, kPlaced},
    {"place-barriers", run<placeBarriers>, kAlways, kPlaced},
    {"order-programs", run<orderPrograms>, kOptional, kPlaced},
    {"pass-grid-sizes", run<passGridSizes>, kAlways},
};

/// An analysis with no content. While it is cached, nothing has changed since `simplify` ran.
struct Simplified {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Simplified)
  explicit Simplified(Operation *) {}
};

class KernelPass : public PassWrapper<KernelPass, OperationPass<tile::KernelOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(KernelPass)

  KernelPass(const Entry &entry, Job &job) : entry(entry), job(job) {}

  StringRef getName() const override { return entry.name; }
  StringRef getArgument() const override { return entry.name; }
  StringRef getDescription() const override { return "See docs/architecture.md"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<wave::WaveDialect>();
  }

  void runOnOperation() override {
    tile::KernelOp kernel = getOperation();
    if (entry.needsLayouts && !wave::resourcesOf(kernel)) {
      kernel.emitError() << entry.name << " must come after assign-layouts";
      return signalPassFailure();
    }
    if (&entry == &kSimplify && getCachedAnalysis<Simplified>())
      return markAllAnalysesPreserved();
    KernelContext context(kernel, job.options, job.remarks);
    Outcome outcome = entry.function(kernel, context);
    context.save(kernel);
    if (&entry == &kSimplify)
      getAnalysis<Simplified>();
    if (outcome == Outcome::Failed)
      signalPassFailure();
    else if (outcome == Outcome::Unchanged || &entry == &kSimplify)
      markAnalysesPreserved<Simplified>();
  }

private:
  const Entry &entry;
  Job &job;
};

bool add(OpPassManager &kernels, const Entry &entry, Job &job) {
  if (entry.isOptional && !job.options.optimize)
    return false;
  kernels.addPass(std::make_unique<KernelPass>(entry, job));
  return true;
}

} // namespace

void addTilePasses(OpPassManager &kernels, Job &job) {
  add(kernels, kSimplify, job);
  for (const Entry &entry : kTilePasses)
    if (add(kernels, entry, job))
      add(kernels, kSimplify, job);
}

void addWavePasses(OpPassManager &kernels, Job &job) {
  for (const Entry &entry : kWavePasses)
    add(kernels, entry, job);
}

void registerPasses(Job &job) {
  for (ArrayRef<Entry> entries :
       {ArrayRef(kSimplify), ArrayRef(kTilePasses), ArrayRef(kWavePasses)})
    for (const Entry &entry : entries)
      registerPass([&entry, &job] { return std::make_unique<KernelPass>(entry, job); });
  PassPipelineRegistration<>(
      "optimize-tiles", "All passes within the tile dialect",
      [&job](OpPassManager &all) { addTilePasses(all.nest<tile::KernelOp>(), job); });
  PassPipelineRegistration<>(
      "place-on-waves", "All passes from there to the emitter",
      [&job](OpPassManager &all) { addWavePasses(all.nest<tile::KernelOp>(), job); });
}

} // namespace nereid
