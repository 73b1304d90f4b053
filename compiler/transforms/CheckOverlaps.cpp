// Any two pointers may overlap, so in a loop that stores, each load waits for a barrier and then
// for memory. They hardly ever do overlap. Before such a loop the program works out which addresses
// it will touch through each argument. If those are apart, or the same rows that are updated in
// place, it runs a copy of the loop that the scheduler may pipeline freely.
//
// 1. The loop holds no other, waits for nothing and asserts nothing, and is not too long to repeat.
// 2. Everything that it writes has bounds that are known before it (`Footprints`). So has some load
//    through another argument, which could not start early otherwise.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Footprints.h"
#include "compiler/analysis/InPlace.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <map>

using namespace mlir;

namespace nereid {
namespace {

/// A shorter loop does not earn back the check, and skips it.
constexpr int64_t kLeastIterations = 4;
/// Each copy costs compile time, so a kernel with more ops than this in its loops is left alone.
constexpr int64_t kMostOps = 800;

/// The arguments through which a loop has loads that only its stores hold back.
Roots heldBack(scf::ForOp loop, const MemorySummary &memory, const KernelContext &context) {
  if (memory.writes == 0 || memory.waits || memory.signals || memory.stops ||
      collectOps<LoopLikeOpInterface>(loop).size() > 1 || fewIterations(loop, kLeastIterations - 1))
    return 0;
  Roots held = 0;
  for (tile::LoadOp load : collectOps<tile::LoadOp>(loop))
    if (!isStreamed(load, context.options.numStages) &&
        !llvm::all_of(memory.writers, [&](Operation *it) { return arePromisedApart(load, it); }))
      held |= rootsOf(load.getPointer());
  return held & ~memory.writes;
}

class OverlapCheck {
public:
  OverlapCheck(scf::ForOp loop, ImplicitLocOpBuilder &builder)
      : loop(loop), builder(builder), footprints(loop, builder) {
    Roots unknown = 0;
    loop.walk([&](Operation *op) {
      if (!pointerOf(op))
        return;
      Roots roots = rootsOf(pointerOf(op));
      accesses[roots].push_back(op);
      std::optional<Interval> bytes = footprints.of(op);
      if (!bytes || !llvm::has_single_bit(roots))
        unknown |= roots;
      else if (auto [found, isNew] = touched.emplace(roots, *bytes); !isNew)
        found->second = footprints.hull(found->second, *bytes);
    });
    std::erase_if(touched, [&](const auto &entry) { return (entry.first & unknown) != 0; });
    for (Roots root : llvm::make_first_range(touched))
      bounded |= root;
  }

  /// Whether what is touched through each argument in `writes` is apart from all the rest.
  Value areApart(Roots writes) {
    Value holds = constantInt(builder, builder.getLoc(), builder.getI1Type(), 1);
    for (Value condition : footprints.conditions)
      holds = builder.createOrFold<arith::AndIOp>(condition, holds);
    for (Roots root : llvm::make_first_range(touched))
      for (Roots otherRoot : llvm::make_first_range(touched))
        if (root < otherRoot && ((root | otherRoot) & writes) != 0)
          holds = builder.createOrFold<arith::AndIOp>(neverMeet(root, otherRoot), holds);
    return holds;
  }

  Roots bounded = 0;

private:
  /// Or meet only as an update in place does, which needs no order that a thread does not keep.
  Value neverMeet(Roots left, Roots right) {
    auto isBelow = [&](Roots lower, Roots upper) {
      return arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, touched[lower].high,
                                   touched[upper].low);
    };
    Value below = isBelow(left, right);
    Value apart = arith::OrIOp::create(builder, below, isBelow(right, left));
    if (accesses[left].size() > 1 || accesses[right].size() > 1)
      return apart;
    if (isa<tile::StoreOp>(accesses[left][0]))
      std::swap(left, right);
    auto load = dyn_cast<tile::LoadOp>(accesses[left][0]);
    auto store = dyn_cast<tile::StoreOp>(accesses[right][0]);
    Value inPlace = load && store ? updatesInPlace(loop, load, store, builder) : Value();
    return inPlace ? arith::OrIOp::create(builder, apart, inPlace) : apart;
  }

  scf::ForOp loop;
  ImplicitLocOpBuilder &builder;
  Footprints footprints;
  std::map<Roots, Interval> touched;
  std::map<Roots, SmallVector<Operation *, 1>> accesses;
};

/// It may be wrong where the bounds are extreme, but never true for a loop that does not run.
Value isLong(scf::ForOp loop, ImplicitLocOpBuilder &builder) {
  using enum arith::CmpIPredicate;
  Value low = loop.getLowerBound(), high = loop.getUpperBound();
  Value least = builder.createOrFold<arith::MulIOp>(
      loop.getStep(), constantInt(builder, loop.getLoc(), low.getType(), kLeastIterations - 1));
  return builder.createOrFold<arith::AndIOp>(
      builder.createOrFold<arith::CmpIOp>(sgt, builder.createOrFold<arith::SubIOp>(high, low),
                                          least),
      builder.createOrFold<arith::CmpIOp>(slt, low, high));
}

void version(scf::ForOp loop, bool isLarge, KernelContext &context) {
  MemorySummary memory = MemorySummary::of(loop);
  Roots held = heldBack(loop, memory, context);
  if (held == 0 || loop.getUnsignedCmp())
    return;
  if (isLarge)
    return context.missed(loop, "loads wait for the loop's stores: the kernel's loops are too long "
                                "to be repeated");
  ImplicitLocOpBuilder builder(loop.getLoc(), loop.getOperation());
  Type flag = builder.getI1Type();
  auto test = scf::IfOp::create(builder, flag, isLong(loop, builder), /*withElseRegion=*/true);
  builder.setInsertionPointToEnd(test.elseBlock());
  scf::YieldOp::create(builder, constantInt(builder, loop.getLoc(), flag, 0));
  builder.setInsertionPointToEnd(test.thenBlock());
  OverlapCheck check(loop, builder);
  if ((memory.writes & ~check.bounded) != 0 || (held & check.bounded) == 0) {
    test.erase();
    context.missed(loop, "loads wait for the loop's stores: their addresses have no bounds that "
                         "are known before it");
    return;
  }
  scf::YieldOp::create(builder, check.areApart(memory.writes));

  builder.setInsertionPoint(loop);
  auto choice = scf::IfOp::create(builder, loop.getResultTypes(), test.getResult(0),
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  choice->setAttr(tile::kApartAttr, builder.getI64IntegerAttr(static_cast<int64_t>(check.bounded)));
  loop.replaceAllUsesWith(choice);
  for (Block *arm : {choice.thenBlock(), choice.elseBlock()}) {
    builder.setInsertionPointToEnd(arm);
    scf::YieldOp::create(builder, builder.clone(*loop)->getResults());
  }
  loop.erase();
  context.applied(choice, "loads pass the loop's stores in each program that finds them apart");
}

} // namespace

void checkOverlaps(tile::KernelOp kernel, KernelContext &context) {
  auto inLoops = llvm::count_if(collectOps<Operation *>(kernel),
                                [](Operation *op) { return op->getParentOfType<scf::ForOp>(); });
  for (scf::ForOp loop : loopsOf(kernel))
    version(loop, inLoops > kMostOps, context);
  removeDeadOps(kernel);
}

} // namespace nereid
