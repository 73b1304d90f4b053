// Operations that move or combine the elements of a tile.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/typing/TensorBuilder.h"

using namespace mlir;

namespace nereid::frontend {
namespace {

bool isPureScalarCode(Block &block) {
  auto check = [](Operation *op) {
    bool isAllowed = isMemoryEffectFree(op) && llvm::none_of(op->getResults(), tile::isTile) &&
                     llvm::none_of(op->getOperands(), tile::isTile);
    return isAllowed ? WalkResult::advance() : WalkResult::interrupt();
  };
  return !block.walk(check).wasInterrupted();
}

} // namespace

void eraseUnusedOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        eraseUnusedOps(inner);
    if (isOpTriviallyDead(&op))
      op.erase();
  }
}

bool TensorBuilder::checkShape(ShapeRef shape) {
  if (shape.size() > kMaxTileRank)
    fail("a tile cannot have more than the limit of " + Twine(kMaxTileRank) + " dimensions");
  int64_t count = 1;
  for (int64_t side : shape) {
    if (side <= 0 || !llvm::isPowerOf2_64(side))
      fail("each side of a tile must be a power of two, but the shape is " + formatShape(shape));
    else if (__builtin_mul_overflow(count, side, &count) || count > kMaxTileElements)
      fail("a tile of shape " + formatShape(shape) + " exceeds the limit of " +
           Twine(kMaxTileElements) + " elements");
  }
  return !reporter.hasFailed();
}

Tensor TensorBuilder::iota(int64_t length) {
  if (!checkShape(length))
    return {};
  return make<tile::IotaOp>(ScalarType::I32, typeOf(ScalarType::I32, length));
}

Tensor TensorBuilder::broadcastTo(Tensor source, ShapeRef shape) {
  if (!source || source.shape() == shape)
    return source;
  if (!checkShape(shape))
    return {};
  Shape padded(shape.size() - std::min(shape.size(), source.rank()), 1);
  llvm::append_range(padded, source.shape());
  if (!llvm::equal(padded, shape, [](int64_t from, int64_t to) { return from == 1 || from == to; }))
    return fail("cannot broadcast " + source.str() + " to the shape " + formatShape(shape));

  Type type = typeOf(source.type, shape);
  if (auto splat = source.value.getDefiningOp<tile::SplatOp>())
    source.value = splat.getSource();
  if (source.rank() == 0)
    return make<tile::SplatOp>(source.type, type, source.value);
  source = reshape(source, padded);
  return source.shape() == shape ? source
                                 : make<tile::BroadcastOp>(source.type, type, source.value);
}

void TensorBuilder::broadcast(ArrayRef<Tensor *> tensors) {
  Shape common;
  for (const Tensor *tensor : tensors) {
    Shape merged(tensor->rank() - std::min(tensor->rank(), common.size()), 1);
    merged.append(common);
    for (auto [side, own] : llvm::zip(llvm::reverse(merged), llvm::reverse(tensor->shape()))) {
      if (side != own && side != 1 && own != 1)
        fail("the shapes " + formatShape(common) + " and " + formatShape(tensor->shape()) +
             " do not broadcast together");
      side = std::max(side, own);
    }
    common = std::move(merged);
  }
  for (Tensor *tensor : tensors)
    *tensor = broadcastTo(*tensor, common);
}

Tensor TensorBuilder::reshape(Tensor source, ShapeRef shape) {
  if (!source || source.shape() == shape)
    return source;
  if (!checkShape(shape))
    return {};
  if (int64_t count = ShapedType::getNumElements(shape); count != source.size())
    return fail("cannot reshape " + source.str() + " to " + formatShape(shape) + ": they have " +
                Twine(source.size()) + " and " + Twine(count) + " elements");
  if (auto splat = source.value.getDefiningOp<tile::SplatOp>())
    source.value = splat.getSource();
  if (source.rank() == 0)
    return broadcastTo(source, shape);
  if (!shape.empty())
    return make<tile::ReshapeOp>(source.type, typeOf(source.type, shape), source.value);

  // The only way from a tile to a scalar is a reduction.
  Tensor row = reshape(cast(source, source.type.isPointer() ? ScalarType::I64 : source.type), 1);
  Tensors only = reduce(row, 0, [](ArrayRef<Tensor> pair) { return Tensors{pair[0]}; });
  return only.empty() ? Tensor() : cast(only[0], source.type);
}

Tensor TensorBuilder::permute(Tensor source, ArrayRef<int32_t> order) {
  auto identity = llvm::seq<int32_t>(0, static_cast<int32_t>(source.rank()));
  if (!std::is_permutation(order.begin(), order.end(), identity.begin(), identity.end()))
    return fail(formatShape(Shape(order.begin(), order.end())) +
                " is not an order of the dimensions of " + source.str());
  if (llvm::equal(order, identity))
    return source;
  Shape shape;
  for (int32_t dimension : order)
    shape.push_back(source.shape()[dimension]);
  return make<tile::PermuteOp>(source.type, typeOf(source.type, shape), source.value, order);
}

Tensor TensorBuilder::join(Tensor lhs, Tensor rhs) {
  if (lhs.type != rhs.type)
    return fail("cannot join " + lhs.str() + " and " + rhs.str() + ": the element types differ");
  broadcast({&lhs, &rhs});
  if (lhs && lhs.rank() == 0) {
    lhs = reshape(lhs, 1);
    return reshape(join(lhs, rhs), 2);
  }
  Shape shape(lhs.shape());
  shape.push_back(2);
  checkShape(shape);
  return make<tile::JoinOp>(lhs.type, typeOf(lhs.type, shape), lhs.value, rhs.value);
}

std::pair<Tensor, Tensor> TensorBuilder::split(Tensor source) {
  if (source.rank() == 0 || source.shape().back() != 2)
    return {fail("cannot split " + source.str() + ": its last side must be 2"), {}};
  ShapeRef shape = source.shape().drop_back();
  Type half = typeOf(source.type, shape.empty() ? ShapeRef(Shape{1}) : shape);
  Tensor whole = shape.empty() ? reshape(source, {1, 2}) : source;
  auto op = create<tile::SplitOp>(half, half, whole.value);
  if (!op)
    return {};
  return {reshape({op.getLhs(), source.type}, shape), reshape({op.getRhs(), source.type}, shape)};
}

Tensor TensorBuilder::gather(Tensor source, Tensor indices, unsigned axis) {
  Shape expected(source.shape());
  if (indices.rank() == source.rank())
    expected[axis] = indices.shape()[axis];
  if (!indices.type.isInt() || indices.shape() != ShapeRef(expected))
    return fail("cannot gather from " + source.str() + " with " + indices.str() +
                ": the indices must be integers, and have the same sides but along the axis");
  return make<tile::GatherOp>(source.type, typeOf(source.type, expected), source.value,
                              cast(indices, ScalarType::I32).value, axis);
}

Tensor TensorBuilder::hint(Tensor source, tile::HintKind kind, ShapeRef values) {
  if (values.size() != std::max<size_t>(source.rank(), 1))
    return fail("expected one value for each dimension of " + source.str() + ", got " +
                formatShape(values));
  constexpr int kLargestExponent = 30;
  SmallVector<int32_t> powers;
  for (auto [dimension, value] : llvm::enumerate(values)) {
    int32_t power = 1 << std::min(std::countr_zero(static_cast<uint64_t>(value)), kLargestExponent);
    if (kind != tile::HintKind::MultipleOf)
      power = std::min<int64_t>(power, source.rank() > 0 ? source.shape()[dimension] : 1);
    powers.push_back(value > 0 ? power : 1);
  }
  if (source.type.isFloat())
    return source;
  return make<tile::HintOp>(source.type, typeOf(source.type, source.shape()), source.value, kind,
                            powers);
}

TensorBuilder::Tensors TensorBuilder::reduce(ArrayRef<Tensor> inputs, unsigned axis,
                                             Combiner combine) {
  if (reporter.hasFailed())
    return {};
  Shape shape(inputs[0].shape());
  shape.erase(shape.begin() + axis);
  auto types = llvm::map_to_vector(inputs, [&](Tensor input) { return typeOf(input.type, shape); });
  auto values = llvm::map_to_vector(inputs, [](Tensor input) { return input.value; });
  return finishCombiner(create<tile::ReduceOp>(types, values, axis), inputs, combine);
}

TensorBuilder::Tensors TensorBuilder::scan(ArrayRef<Tensor> inputs, unsigned axis, bool reverse,
                                           Combiner combine) {
  auto values = llvm::map_to_vector(inputs, [](Tensor input) { return input.value; });
  return finishCombiner(create<tile::ScanOp>(ValueRange(values).getTypes(), values, axis, reverse),
                        inputs, combine);
}

TensorBuilder::Tensors TensorBuilder::finishCombiner(Operation *op, ArrayRef<Tensor> inputs,
                                                     Combiner combine) {
  if (!op)
    return {};
  for (Tensor input : inputs)
    if (input.shape() != inputs[0].shape())
      fail("the inputs must have one shape, but they are " + inputs[0].str() + " and " +
           input.str());
  OpBuilder::InsertionGuard guard(ops);
  Block *body = ops.createBlock(&op->getRegion(0));
  Tensors arguments;
  for (Tensor input : llvm::concat<const Tensor>(inputs, inputs))
    arguments.push_back({body->addArgument(typeOf(input.type), op->getLoc()), input.type});
  Tensors combined = combine(arguments);
  if (combined.size() != inputs.size())
    fail("the combining function must return " + Twine(inputs.size()) + " values, not " +
         Twine(combined.size()));

  SmallVector<Value> yielded;
  Tensors results;
  for (auto [value, input, result] : llvm::zip(combined, inputs, op->getResults())) {
    if (value.type != input.type || value.rank() != 0)
      fail("the combining function must return " + input.type.str() + ", not " + value.str());
    yielded.push_back(value.value);
    results.push_back({result, input.type});
  }
  if (!create<tile::YieldOp>(yielded))
    return {};
  eraseUnusedOps(*body);
  if (!isPureScalarCode(*body))
    fail("a combining function can only compute with scalars, and cannot access memory");
  return results;
}

} // namespace nereid::frontend
