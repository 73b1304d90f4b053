// The language's operations on run-time values: it checks and promotes types, broadcasts, and
// builds tile ops. It knows nothing of syntax.
#pragma once

#include "compiler/frontend/typing/DType.h"
#include "dialects/tile/Tile.h"
#include "runtime/Target.h"

namespace nereid::frontend {

using Shape = llvm::SmallVector<int64_t, 4>;
using ShapeRef = llvm::ArrayRef<int64_t>;

/// A scalar or a tile, with the signedness that the IR lacks.
struct Tensor {
  mlir::Value value;
  DType type;

  explicit operator bool() const { return static_cast<bool>(value); }
  ShapeRef shape() const { return value ? tile::shapeOf(value.getType()) : ShapeRef(); }
  size_t rank() const { return shape().size(); }
  int64_t size() const { return mlir::ShapedType::getNumElements(shape()); }
  bool hasTypeOf(const Tensor &other) const {
    return type == other.type && shape() == other.shape();
  }
  /// `float32[128, 64]`
  std::string str() const { return type.str() + (rank() > 0 ? formatShape(shape()) : ""); }
};

struct Operand {
  Operand(Tensor tensor) : tensor(tensor) {}
  Operand(Literal literal) : literal(literal) {}

  Tensor tensor;
  std::optional<Literal> literal;
};

/// Ties what the builder does to a place in the source.
class Reporter {
public:
  virtual ~Reporter() = default;
  /// Only the first error counts.
  virtual void reportError(const llvm::Twine &message) = 0;
  virtual void reportWarning(const llvm::Twine &message) = 0;
  virtual bool hasFailed() const = 0;
  virtual mlir::Location currentLocation() = 0;
};

struct AtomicOptions {
  tile::Ordering ordering;
  tile::Scope scope;
};

/// After an error every operation builds nothing and gives a null tensor, so calls can be chained
/// and tested once. A null tensor also stands for an optional operand that is absent.
class TensorBuilder {
public:
  TensorBuilder(mlir::MLIRContext &context, const Target &target, Reporter &reporter)
      : ops(&context), chip(target), reporter(reporter) {}

  mlir::OpBuilder &ir() { return ops; }
  const Target &target() const { return chip; }
  mlir::Type typeOf(DType type, ShapeRef shape = {});

  template <class Op, class... Args>
  Op create(Args &&...args) {
    return mayCreate() ? Op::create(ops, reporter.currentLocation(), std::forward<Args>(args)...)
                       : Op();
  }
  template <class Op, class... Args>
  Tensor make(DType type, Args &&...args) {
    Op op = create<Op>(std::forward<Args>(args)...);
    return op ? Tensor{op->getResult(0), type} : Tensor{};
  }

  // Conversions.cpp
  Tensor constant(const Literal &literal, DType type);
  Tensor zero(DType type, ShapeRef shape);
  /// Gives a literal the type that it has on its own.
  Tensor materialize(const Operand &operand);
  Tensor cast(Tensor source, DType type, bool towardZero = false);
  Tensor bitcast(Tensor source, DType type);
  /// A scalar bool from a number, or from a tile of one element.
  Tensor condition(Tensor source);
  /// Warns if the target can only emulate `type`.
  void noteUse(DType type);

  // Arithmetic.cpp
  Tensor binary(Operator op, const Operand &lhs, const Operand &rhs);
  Tensor unary(Operator op, Tensor source);
  /// Unlike `Operator::Negate`, which subtracts from zero, it changes the sign of a float zero too.
  Tensor flipSign(Tensor source);
  /// Gives numbers the type that arithmetic on all of them would have, and one shape.
  llvm::SmallVector<Tensor, 2> unifyAll(llvm::ArrayRef<Operand> operands, bool isDivision);
  Tensor extremum(bool isMax, Tensor lhs, Tensor rhs, bool propagatesNan);
  Tensor select(Tensor condition, const Operand &lhs, const Operand &rhs);
  /// `tile.math`, under the function's own name or else under its name in libdevice.
  Tensor math(llvm::StringRef name, llvm::ArrayRef<Operand> operands, bool isLibdevice);
  Tensor dot(Tensor lhs, Tensor rhs, Tensor accumulator, tile::Precision precision,
             llvm::ArrayRef<Tensor> scales = {});

  // Shapes.cpp
  bool checkShape(ShapeRef shape);
  Tensor iota(int64_t length);
  Tensor broadcastTo(Tensor source, ShapeRef shape);
  /// Gives one shape to all that are not null.
  void broadcast(llvm::ArrayRef<Tensor *> tensors);
  Tensor reshape(Tensor source, ShapeRef shape);
  Tensor permute(Tensor source, llvm::ArrayRef<int32_t> order);
  Tensor join(Tensor lhs, Tensor rhs);
  std::pair<Tensor, Tensor> split(Tensor source);
  Tensor gather(Tensor source, Tensor indices, unsigned axis);
  Tensor hint(Tensor source, tile::HintKind kind, ShapeRef values);

  using Tensors = llvm::SmallVector<Tensor, 2>;
  /// Maps the left scalars, then the right ones, to one scalar for each input.
  using Combiner = llvm::function_ref<Tensors(llvm::ArrayRef<Tensor>)>;
  Tensors reduce(llvm::ArrayRef<Tensor> inputs, unsigned axis, Combiner combine);
  Tensors scan(llvm::ArrayRef<Tensor> inputs, unsigned axis, bool reverse, Combiner combine);

  // Widening.cpp
  /// Applies a function of scalars, with its branches and loops, to each element of the inputs.
  Tensors map(llvm::ArrayRef<Tensor> inputs, Combiner function);

  // Memory.cpp
  Tensor load(Tensor pointer, Tensor mask, Tensor other, tile::CacheHint cache, bool isVolatile);
  void store(Tensor pointer, Tensor value, Tensor mask, tile::CacheHint cache);
  /// `kind` is the signed integer form; the pointee selects the float or unsigned one.
  Tensor atomic(tile::AtomicKind kind, Tensor pointer, Tensor value, Tensor mask,
                AtomicOptions options);
  Tensor compareSwap(Tensor pointer, Tensor expected, Tensor value, AtomicOptions options);

private:
  bool mayCreate();
  Tensor fail(const llvm::Twine &message) {
    reporter.reportError(message);
    return {};
  }

  OperandType typeOfOperand(const Operand &operand);
  Tensor convertOperand(const Operand &operand, DType type);
  std::pair<Tensor, Tensor> unify(const Operand &lhs, const Operand &rhs, bool isDivision);
  Tensor arithmetic(Operator op, Tensor lhs, Tensor rhs, bool isSignedShift);
  Tensor compare(Operator op, Tensor lhs, Tensor rhs);
  Tensor pointerArithmetic(Operator op, Tensor lhs, Tensor rhs);
  Tensor castNumber(Tensor source, DType type, bool towardZero);
  Tensors finishCombiner(mlir::Operation *op, llvm::ArrayRef<Tensor> inputs, Combiner combine);
  bool prepareAccess(Tensor &pointer, Tensor &data, Tensor &mask);

  mlir::OpBuilder ops;
  const Target &chip;
  Reporter &reporter;
  size_t operationCount = 0;
  uint32_t notedTypes = 0;
};

/// Library code learns a scalar's type by building tiles from it, and drops them.
void eraseUnusedOps(mlir::Block &block);

/// How a value lies in memory: a bool as a byte, and a pointer as an integer.
inline DType storedTypeOf(DType type) {
  return type.isBool() ? ScalarType::I8 : type.isPointer() ? ScalarType::I64 : type;
}

} // namespace nereid::frontend
