#include "compiler/frontend/builtins/TransformNatives.h"

#include "compiler/frontend/typing/Transforms.h"

namespace nereid::frontend {
namespace {

/// What the author wrote to get an op.
std::string spell(mlir::Operation *op) {
  if (auto math = llvm::dyn_cast<tile::MathOp>(op))
    return "'" + math.getFunction().str() + "'";
  if (llvm::isa<mlir::scf::ForOp, mlir::scf::WhileOp>(op))
    return "a run-time loop; 'tl.static_range' would do";
  if (llvm::isa<mlir::scf::IfOp>(op))
    return "a branch that writes memory";
  if (llvm::isa<tile::ReduceOp>(op))
    return "a reduction other than a sum, a maximum or a minimum";
  if (llvm::isa<tile::InlineAsmOp>(op))
    return "inline assembly";
  if (llvm::isa<tile::LoadOp>(op))
    return "a load that reinterprets bits";
  if (llvm::isa<mlir::arith::RemFOp>(op))
    return "'%'";
  return "'" + op->getName().stripDialect().str() + "'";
}

/// Fails at the source line that built `op`.
Object failAt(Evaluator &evaluator, mlir::Operation *op, const std::string &message) {
  auto place = op->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  for (const Module *module : evaluator.reads)
    if (place && module->file() && place.getFilename() == module->file()->name())
      return evaluator.failUnknown(Object::unknown(
          {.diagnostics = {{module->file(), {place.getLine(), place.getColumn()}, message}}}));
  return evaluator.fail(message);
}

/// What reads a repeated scalar is built on the scalar, so the tile has no uses to follow.
bool checkTraceable(Call &call, size_t index, const Object &source) {
  if (source.isTensor() && source.tensor().value.getDefiningOp<tile::SplatOp>())
    call.expected(index, "the scalar itself, not a tile that repeats it,", source);
  return !call.failed();
}

auto slopesFor(Call &call) {
  return [&call](llvm::StringRef function, Tensor result, llvm::ArrayRef<Tensor> inputs) {
    Arguments arguments{{Object::ofString(function.str()), result}};
    llvm::append_range(arguments.positional, inputs);
    Object rule = call.evaluator.prelude("_slopes", "slopes");
    return call.tensorsOf(0, call.evaluator.call(rule, std::move(arguments)));
  };
}

} // namespace

Object gradientNative(Call &call) {
  TensorBuilder::Tensors operands{call.tensor(0), call.tensor(1), call.tensor(2)};
  for (size_t index : {0, 1})
    if (!operands[index].type.isFloat())
      return call.expected(index, "floats", call[index]);
  if (!checkTraceable(call, 1, call[1]))
    return {};
  Gradient gradient =
      differentiate(call.builder(), operands[0], operands[1], operands[2], slopesFor(call));
  if (gradient.obstacle)
    return failAt(call.evaluator, gradient.obstacle,
                  "cannot differentiate " + spell(gradient.obstacle));
  return gradient.value;
}

Object loadGradientsNative(Call &call) {
  Tensor result = call.tensor(0), table = call.tensor(1), weights = call.tensor(2);
  if (!result.type.isFloat())
    return call.expected(0, "floats", call[0]);
  if (!table.type.isPointer() || !table.type.pointee().isFloat() || table.rank() != 0)
    return call.expected(1, "one pointer to floats", call[1]);
  if (call.failed())
    return {};
  auto visit = [&](Tensor pointers, Tensor gradient) {
    if (!gradient)
      return;
    Arguments arguments{{pointers, gradient}};
    llvm::append_range(arguments.positional, call[4].items());
    call.evaluator.call(call[3], std::move(arguments));
  };
  if (mlir::Operation *obstacle =
          differentiateLoads(call.builder(), result, table, weights, slopesFor(call), visit))
    return failAt(call.evaluator, obstacle, "cannot differentiate " + spell(obstacle));
  return Object::none();
}

Object boundsNative(Call &call) {
  Tensor result = call.tensor(0);
  if (!result.type.isSigned() && !result.type.isBool())
    return call.expected(0, "signed integers or bools", call[0]);
  llvm::SmallVector<Extent> extents;
  for (const Object &pair : call[1].items()) {
    auto isPosition = [](const Object &end) { return end.isTensor() && end.dtype().isSigned(); };
    if (!pair.isSequence() || pair.items().size() != 2 || !llvm::all_of(pair.items(), isPosition))
      return call.expected(1, "pairs of run-time signed integers", pair);
    checkTraceable(call, 1, pair[0]);
    Tensor first = pair[0].tensor();
    extents.push_back({first, call.builder().broadcastTo(pair[1].tensor(), first.shape())});
  }
  if (call.failed())
    return {};
  auto [low, high] = bound(call.builder(), result, extents);
  return Object::ofTuple(
      {call.builder().cast(low, result.type), call.builder().cast(high, result.type)});
}

Object boundableNative(Call &call) {
  llvm::SmallVector<mlir::Value> sources;
  for (const Object &source : call[1].items())
    if (checkTraceable(call, 1, source) && source.isTensor())
      sources.push_back(source.tensor().value);
  return Object::ofBool(!call[0].isTensor() || isBoundable(call[0].tensor().value, sources));
}

Object dependsNative(Call &call) {
  auto depends = call.flag(2) ? dependsThroughMemory : dependsOn;
  return Object::ofBool(checkTraceable(call, 1, call[1]) && call[0].isTensor() &&
                        call[1].isTensor() &&
                        depends(call[0].tensor().value, call[1].tensor().value));
}

Object pointwiseNative(Call &call) {
  llvm::SmallVector<mlir::Value> sources;
  for (const Tensor &source : call.tensorsOf(1, call[1]))
    sources.push_back(source.value);
  unsigned axes = call.integer(2);
  if (call.failed() || !call[0].isTensor())
    return Object::none();
  if (mlir::Operation *op = findMixing(call[0].tensor().value, sources, axes))
    return failAt(call.evaluator, op, std::string(call.string(3)));
  return Object::none();
}

Object assertAboutNative(Call &call) {
  Tensor result = call.tensor(0), condition = call.builder().cast(call.tensor(1), ScalarType::Bool);
  if (!call.failed())
    call.builder()
        .create<tile::AssertOp>(condition.value, call.string(2))
        ->setLoc(result.value.getLoc());
  return Object::none();
}

} // namespace nereid::frontend
