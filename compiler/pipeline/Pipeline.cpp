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

/// `simplify` follows each pass of the first two phases that changes something.
constexpr Entry kRewriting[] = {
    {"decode-scales", run<decodeScaledProducts>, kAlways},
    {"normalize-loops", run<normalizeLoops>, kOptional},
    {"carry-offsets", run<carryOffsets>, kOptional},
    {"unroll-short-loops", run<unrollShortLoops>, kOptional},
    {"narrow-indices", run<narrowIndices>, kOptional},
    {"narrow-products", run<narrowProducts>, kOptional},
    {"lag-maxima", run<lagMaxima>, kOptional},
    // It also guards exponents against fusion.
    {"fold-softmax-scale", run<foldSoftmaxScale>, kAlways},
    {"fold-product-scales", run<foldProductScales>, kOptional},
};

constexpr Entry kViewing[] = {
    {"skip-whole-masks", run<skipWholeMasks>, kOptional},
    {"recover-views", run<recoverViews>, kOptional},
    {"narrow-comparisons", run<narrowComparisons>, kOptional},
    {"carry-quotients", run<carryQuotients>, kOptional},
    {"hoist-loads", run<hoistLoads>, kOptional},
};

constexpr Entry kPlacing[] = {
    {"trim-padding", run<trimPadding>, kOptional},
    {"stop-at-assertions", run<stopAtAssertions>, kAlways},
    {"assign-layouts", run<assignLayouts>, kAlways},
    {"sink-sums", run<sinkSums>, kOptional, kPlaced},
    {"cluster-loads", run<clusterLoads>, kOptional, kPlaced},
    {"speculate-softmax", run<speculateSoftmax>, kOptional, kPlaced},
    {"branch-selects", run<branchSelects>, kOptional, kPlaced},
};

constexpr Entry kScheduling[] = {
    {"check-overlaps", run<checkOverlaps>, kOptional, kPlaced},
    {"schedule", run<schedule>, kAlways, kPlaced},
    {"allocate-tensor-memory", run<allocateTensorMemory>, kAlways, kPlaced},
    {"allocate-shared", run<allocateShared>, kAlways, kPlaced},
    {"place-waits", run<placeWaits>, kAlways, kPlaced},
    {"place-barriers", run<placeBarriers>, kAlways, kPlaced},
    {"place-turns", run<placeTurns>, kOptional, kPlaced},
    {"order-programs", run<orderPrograms>, kOptional, kPlaced},
    {"pass-grid-sizes", run<passGridSizes>, kAlways},
};

constexpr ArrayRef<Entry> kPhases[] = {kRewriting, kViewing, kPlacing, kScheduling};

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

void addPhases(OpPassManager &kernels, Job &job, Phase first, Phase last) {
  if (first < Phase::Placing)
    add(kernels, kSimplify, job);
  for (Phase phase :
       llvm::enum_seq_inclusive(first, last, llvm::force_iteration_on_noniterable_enum))
    for (const Entry &entry : kPhases[static_cast<size_t>(phase)])
      if (add(kernels, entry, job) && phase < Phase::Placing)
        add(kernels, kSimplify, job);
}

} // namespace

LogicalResult runPhases(tile::KernelOp kernel, Job &job, Phase first, Phase last) {
  auto passes = PassManager::on<tile::KernelOp>(kernel.getContext());
  passes.enableVerifier(false); // Once, at the end, is enough outside `nereid-opt`.
  addPhases(passes, job, first, last);
  return passes.run(kernel);
}

std::string printKernel(tile::KernelOp kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope().assumeVerified());
  return text + "\n";
}

void registerPasses(Job &job) {
  registerPass([&job] { return std::make_unique<KernelPass>(kSimplify, job); });
  for (ArrayRef<Entry> entries : kPhases)
    for (const Entry &entry : entries)
      registerPass([&entry, &job] { return std::make_unique<KernelPass>(entry, job); });
  auto phases = [&job](Phase first, Phase last) {
    return
        [=, &job](OpPassManager &all) { addPhases(all.nest<tile::KernelOp>(), job, first, last); };
  };
  PassPipelineRegistration<>("optimize-tiles", "All passes within the tile dialect",
                             phases(Phase::Rewriting, Phase::Viewing));
  PassPipelineRegistration<>("place-on-waves", "All passes from there to the emitter",
                             phases(Phase::Placing, Phase::Scheduling));
}

} // namespace nereid
