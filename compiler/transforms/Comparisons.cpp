// The comparisons of positions that no view has absorbed are made element by element, and in 64
// bits take twice the instructions.
//
// 1. One that has the same answer throughout a free tile becomes a scalar.
// 2. One of two 64-bit sums, each a scalar plus small constants that provably do not wrap, becomes
//    a 32-bit comparison of the constants with the scalars' difference, clamped. The clamping pays
//    only if the answers select among many elements in each thread.
#include "compiler/analysis/Affine.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

/// A small part starts at 0, and stays from there to this.
constexpr int64_t kSmall = 1 << 24;

/// A 64-bit scalar plus a 32-bit tile. Either may be null.
struct Sum {
  Value scalar, small;
};

bool selectsMany(Value mask, unsigned threads) {
  constexpr int64_t kMany = 8;
  llvm::SetVector<Operation *> reached(mask.user_begin(), mask.user_end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next];
    if (isa<arith::SelectOp>(op) &&
        (int64_t{1} << indexBits(op->getResult(0).getType())) >= kMany * threads)
      return true;
    if (isMemoryEffectFree(op) && op->getNumResults() == 1)
      reached.insert_range(op->getUsers());
  }
  return false;
}

class Narrowing {
public:
  Narrowing(arith::CmpIOp op, AffineAnalysis &affine)
      : op(op), affine(affine), builder(op.getLoc(), op.getOperation()) {}

  Value run(unsigned threads) {
    using enum arith::CmpIPredicate;
    if (affine.strides.of(op).isUniform()) {
      // The scalar is defined between the tile and what followed it.
      builder.setInsertionPoint(op->getNextNode());
      return splatAs(builder, affine.first(op), op.getType());
    }
    if (!getElementTypeOrSelf(op.getLhs()).isInteger(64) ||
        llvm::is_contained({ult, ule, ugt, uge}, op.getPredicate()) || !selectsMany(op, threads))
      return {};
    std::optional<Sum> lhs = split(op.getLhs()), rhs = split(op.getRhs());
    if (!lhs || !rhs || !affine.mayWrap(op.getLhs()).empty() ||
        !affine.mayWrap(op.getRhs()).empty())
      return {};
    Type type = tile::withElement(op.getType(), builder.getI32Type());
    auto side = [&](const Sum &own, const Sum &other) {
      return plus(own.small, splatAs(builder, lead(own.scalar, other.scalar), type));
    };
    Value left = side(*lhs, *rhs), right = side(*rhs, *lhs);
    return arith::CmpIOp::create(builder, op.getPredicate(), left, right);
  }

private:
  Value number(int64_t value) {
    return constantInt(builder, builder.getLoc(), builder.getI64Type(), value);
  }

  Value plus(Value lhs, Value rhs) {
    return lhs && rhs ? builder.createOrFold<arith::AddIOp>(lhs, rhs) : lhs ? lhs : rhs;
  }

  /// How far one scalar is above another, from 0 to just more than any small part.
  Value lead(Value own, Value other) {
    own = own ? own : number(0);
    other = other ? other : number(0);
    Value ahead = builder.createOrFold<arith::SubIOp>(
        builder.createOrFold<arith::MaxSIOp>(own, other), other);
    return builder.createOrFold<arith::TruncIOp>(
        builder.getI32Type(), builder.createOrFold<arith::MinUIOp>(ahead, number(kSmall + 1)));
  }

  bool isSmall(Value tile) {
    Strides known = affine.strides.of(tile);
    int64_t most = known.constant == 0 ? 0 : -1;
    for (std::optional<int64_t> step : known.steps)
      most = most < 0 || most > kSmall || step < 0 || step > kSmall ? -1 : most + *step;
    return most >= 0 && most <= kSmall;
  }

  std::optional<Sum> split(Value value) {
    Operation *source = value.getDefiningOp();
    if (Value scalar = splatSource(value))
      return Sum{scalar, {}};
    if (isa<arith::ExtSIOp>(source)) {
      Value small = source->getOperand(0);
      bool fits = getElementTypeOrSelf(small).isInteger(32) && isSmall(small);
      return fits ? std::optional(Sum{{}, small}) : std::nullopt;
    }
    if (isa<arith::AddIOp>(source)) {
      unsigned side = splatSource(source->getOperand(0)) ? 0 : 1;
      Value scalar = splatSource(source->getOperand(side));
      std::optional<Sum> rest = scalar ? split(source->getOperand(1 - side)) : std::nullopt;
      return rest ? std::optional(Sum{plus(rest->scalar, scalar), rest->small}) : std::nullopt;
    }
    if (!isa<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>(source))
      return std::nullopt;
    std::optional<Sum> inner = split(source->getOperand(0));
    if (inner && inner->small) {
      Operation *copy = builder.clone(*source);
      copy->setOperand(0, inner->small);
      inner->small = copy->getResult(0);
      inner->small.setType(tile::withElement(value.getType(), builder.getI32Type()));
    }
    return inner;
  }

  arith::CmpIOp op;
  AffineAnalysis &affine;
  ImplicitLocOpBuilder builder;
};

} // namespace

bool narrowComparisons(tile::KernelOp kernel, KernelContext &context) {
  AffineAnalysis affine;
  SmallVector<std::pair<Value, Value>> replacements;
  for (arith::CmpIOp op : collectOps<arith::CmpIOp>(kernel))
    if (tile::isTile(op) && affine.free.contains(op))
      if (Value narrow = Narrowing(op, affine).run(context.computeThreads()))
        replacements.emplace_back(op, narrow);
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
  removeDeadOps(kernel);
  return !replacements.empty();
}

} // namespace nereid
