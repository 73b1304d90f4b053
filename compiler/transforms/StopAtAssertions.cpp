// An assertion guards the accesses after it, so all threads of a program must learn of a failure,
// and end there. A trap destroys the host's GPU context, so it follows only if the host asks for
// one.
//
// Another program may be waiting for the one that ended, as for a lock. So each loop that polls
// memory also polls for failures, and ends its own program once there is one.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid {
namespace {

Value word(ImplicitLocOpBuilder &builder, int64_t value) {
  return constantInt(builder, builder.getLoc(), builder.getI32Type(), value);
}

/// An `i32` that is 1 if any element of a condition is false.
Value anyFails(ImplicitLocOpBuilder &builder, Value condition) {
  Type i32 = builder.getI32Type(), words = tile::withElement(condition.getType(), i32);
  Value fails =
      arith::SelectOp::create(builder, condition, splatAs(builder, word(builder, 0), words),
                              splatAs(builder, word(builder, 1), words));
  if (!tile::isTile(fails))
    return fails;
  auto reduce = tile::ReduceOp::create(
      builder, TypeRange{i32}, reshapeTo(builder, fails, int64_t{1} << indexBits(words)), 0);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&reduce.getCombiner(), {}, {i32, i32},
                                    {builder.getLoc(), builder.getLoc()});
  tile::YieldOp::create(
      builder, Value(arith::OrIOp::create(builder, body->getArgument(0), body->getArgument(1))));
  return reduce.getResult(0);
}

void stopUnlessZero(ImplicitLocOpBuilder &builder, Value value) {
  Value stops = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, value, word(builder, 0));
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, stops, /*withElseRegion=*/false).thenBlock());
  wave::StopOp::create(builder);
}

} // namespace

void stopAtAssertions(tile::KernelOp kernel, KernelContext &context) {
  SmallVector<tile::AssertOp> assertions = collectOps<tile::AssertOp>(kernel);
  if (assertions.empty())
    return;
  for (scf::WhileOp loop : collectOps<scf::WhileOp>(kernel)) {
    if (!MemorySummary::of(loop).waits)
      continue;
    auto builder = ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getAfterBody());
    Type i32 = builder.getI32Type();
    // Unlike a load, an atomic gives all threads one answer.
    Value flag = wave::FailureFlagOp::create(builder, tile::PointerType::get(i32));
    stopUnlessZero(builder, tile::AtomicOp::create(builder, i32, tile::AtomicKind::Add, flag,
                                                   word(builder, 0), Value(),
                                                   tile::Ordering::Relaxed, tile::Scope::System));
  }
  for (tile::AssertOp assertion : assertions) {
    ImplicitLocOpBuilder builder(assertion.getLoc(), kernel.getContext());
    builder.setInsertionPointAfter(assertion);
    stopUnlessZero(builder, anyFails(builder, assertion.getCondition()));
  }
}

} // namespace nereid
