#include "compiler/pipeline/Merger.h"

#include "compiler/analysis/Registers.h"
#include "compiler/merge/Stack.h"
#include "compiler/merge/Uneven.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/Support/FormatVariadic.h>
#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace nereid {
namespace {

using namespace merging;

std::string lineOf(Operation *op) {
  FileLineColLoc place = sourceLocation(op->getLoc());
  return place ? llvm::formatv(" (line {0})", place.getLine()).str() : "";
}

/// The large loads of its loops that are no views, and so miss the copy engine or cheap addresses.
size_t countLooseLoads(tile::KernelOp kernel) {
  constexpr unsigned kLargeBits = 9;
  return llvm::count_if(collectOps<tile::LoadOp>(kernel), [](tile::LoadOp load) {
    auto loop = load->getParentOfType<scf::ForOp>();
    return loop && !loop->hasAttr(tile::kRareAttr) && indexBits(load.getType()) >= kLargeBits &&
           !load.getPointer().getDefiningOp<tile::ViewOp>();
  });
}

} // namespace

Merger::Merger(tile::KernelOp plain, Job &job) : plain(plain), job(job) {
  KernelContext context(plain, job.options, job.remarks);
  if (!Partners::find(plain, context))
    return;
  if (Operation *op = Rounding::mark(plain)) {
    context.missed(op, "not merged: the order of this reduction would depend on it");
    return;
  }
  source = plain.clone();
  partners = Partners::find(*source, context);
}

std::optional<Merger::Merged> Merger::finish() {
  if (!partners)
    return std::nullopt;
  Rounding rounding = Rounding::takeFrom(plain, *job.options.target);
  for (unsigned size = partners->mostMembers; size > 1; size /= 2)
    if (std::optional<Merged> merged = attempt(*partners, rounding, size))
      return merged;
  job.remarks.missed(plain, "not merged: " + obstacle);
  return std::nullopt;
}

std::optional<Merger::Merged> Merger::attempt(const Partners &found, const Rounding &rounding,
                                              unsigned size) {
  auto decline = [&](const Twine &reason) {
    obstacle = reason.str();
    return std::nullopt;
  };
  IRMapping mapping;
  Merged merged{cast<tile::KernelOp>((*source)->clone(mapping))};
  tile::KernelOp kernel = *merged.kernel;
  kernel.setSymbol((kernel.getSymbol() + "_merged").str());
  Job own{job.options};
  own.options.numWarps = wave::resourcesOf(plain).getWaves();

  KernelContext context(kernel, own.options, own.remarks);
  std::optional<Group> group = Group::form(found, size, kernel, mapping, context.plan);
  if (!group)
    return decline("the launch has too many guards");
  context.save(kernel);
  if (Operation *sum = rounding.impose(kernel))
    return decline("the order of a sum would depend on it" + lineOf(sum));
  if (Operation *loop = evenOutLoops(kernel, *group, context.target()))
    return decline("programs differ too much in a loop" + lineOf(loop));
  if (Operation *op = stackMembers(kernel, *group))
    return decline("programs differ in " + op->getName().getStringRef() + lineOf(op));

  ScopedDiagnosticHandler quiet(kernel.getContext(), [](Diagnostic &) { return success(); });
  if (failed(verify(kernel)) || failed(runPhases(kernel, own, Phase::Viewing, Phase::Viewing)))
    return decline("a pass failed");
  if (own.options.keepText)
    merged.tile = printKernel(kernel);
  if (failed(runPhases(kernel, own, Phase::Placing, Phase::Placing)) ||
      !rounding.agreesWith(Rounding::takeFrom(kernel, context.target())))
    return decline("its floats would round otherwise");
  if (countLooseLoads(kernel) > countLooseLoads(plain))
    return decline("the programs' tiles do not lie at even strides from each other");
  if (RegisterPressure(kernel, context.target()).within(kernel) >
      KernelContext(kernel, own.options, own.remarks).registerLimit())
    return decline("it would spill registers");
  if (failed(runPhases(kernel, own, Phase::Scheduling, Phase::Scheduling)))
    return decline("it would not fit shared memory");

  if (group->hasLeftovers) {
    KernelContext leftovers(plain, job.options, job.remarks);
    keepLeftovers(found, size, plain, leftovers.plan);
    leftovers.save(plain);
  }
  merged.remark = llvm::formatv(
      "merged: a block of {0} waves runs {1} programs along axis {2}{3}", wave::wavesOf(kernel),
      size, found.axis, group->hasLeftovers ? ", where the device finds that they agree" : "");
  return merged;
}

} // namespace nereid
