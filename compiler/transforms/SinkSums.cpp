// In `total = total * decay + sum(p)`, the sum need not cross threads on every iteration: each
// thread can run the recurrence on its own part, and the parts meet once, after the loop.
//
// 1. From the carried value to the yield there is one chain of multiplications and additions, and
//    nothing else uses any link of it.
// 2. Each addend is a sum used nowhere else. Each factor is independent of the chain, and provably
//    from 0 to 1: a larger one could overflow a part, and an infinite one make NaN of an empty
//    part.
// 3. No part may overflow where the total would not. So either nothing is negative, or the parts
//    are kept in a type whose range no number of iterations can exhaust.
// 4. Float rewrites are allowed, since this changes the order of the additions.
#include "compiler/analysis/Floats.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/RunningSum.h"

using namespace mlir;

namespace nereid {
namespace {

/// The type for the parts by rule 3, or null if the chip has none that is fast.
Type safeElement(Value init, const RunningSum &found, const Target &target) {
  Type own = found.parts.getElementType();
  Builder builder(own.getContext());
  bool onlyGrows =
      isNonNegative(init) && llvm::all_of(found.links, [](const RunningSum::Link &link) {
        return isa<arith::MulFOp>(link.op) ||
               isNonNegative(link.other.getDefiningOp()->getOperand(0));
      });
  if (onlyGrows || own.isF16())
    return own.isF64() ? own : builder.getF32Type();
  return !own.isF64() && target.has(FastDoubles) ? builder.getF64Type() : Type();
}

RankedTensorType partsOf(tile::ReduceOp sum) {
  return partsAlong(sum.getInputs()[0].getType(), sum.getAxis());
}

Value partialSum(OpBuilder &builder, tile::ReduceOp sum) {
  auto part = wave::PartialSumOp::create(builder, sum->user_begin()->getLoc(), partsOf(sum),
                                         sum.getInputs()[0], sum.getAxis());
  part->setDiscardableAttrs(sum->getDiscardableAttrDictionary());
  return part;
}

} // namespace

void sinkSums(tile::KernelOp kernel, KernelContext &context) {
  if (!context.options.reassociate)
    return;
  for (scf::ForOp loop : loopsOf(kernel)) {
    for (unsigned index = 0, count = loop.getNumResults(); index < count; ++index) {
      std::optional<RunningSum> found = RunningSum::match(loop, index, partsOf);
      if (!found)
        continue;
      Operation *last = found->links.back().op;
      Type element = safeElement(loop.getInitArgs()[index], *found, context.target());
      bool decays = llvm::all_of(found->links, [](const RunningSum::Link &link) {
        return isa<arith::AddFOp>(link.op) || isFraction(link.other);
      });
      if (!decays || !element) {
        context.missed(last, Twine("the running sum crosses threads in every iteration: ") +
                                 (decays ? "a thread's own part could overflow"
                                         : "its factor is not known to be from 0 to 1"));
        continue;
      }
      context.applied(last, "the running sum crosses threads after the loop");
      found->parts = found->parts.clone(element);
      loop = found->sink(loop, index, partialSum);
    }
  }
  removeDeadOps(kernel);
}

} // namespace nereid
