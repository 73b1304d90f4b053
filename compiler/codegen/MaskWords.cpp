// A thread holds a *run* of up to 32 columns of each of its rows. A comparison of a position with a
// bound changes its answer at no more than two places along the run, so two shifts give all the
// answers, and `&`, `|` and `~` of masks take one instruction for each row. NVIDIA's chips then
// move seven bits to predicates at once.
//
// A comparison qualifies if it is of 32-bit integers, one side is constant along the run, and the
// other rises or falls along it by known powers of two. The result is exact even where it wraps.
#include "compiler/codegen/MaskWords.h"

#include "compiler/analysis/Strides.h"

namespace nereid::codegen {
namespace {

namespace arith = mlir::arith;

constexpr size_t kWordBits = 5;
/// A shorter run is cheaper to compare element by element.
constexpr size_t kLeastRunBits = 4;

/// How a value moves along the run: the distances that its bits add, all in one direction.
struct Motion {
  uint32_t distances = 0;
  bool falls = false;

  static std::optional<Motion> of(const Strides &strides, llvm::ArrayRef<int32_t> run) {
    Motion motion{0, strides.steps[run[0]] < 0};
    for (int32_t bit : run) {
      int64_t step = strides.steps[bit].value_or(0) * (motion.falls ? -1 : 1);
      if (step <= motion.distances || step > INT32_MAX || !llvm::isPowerOf2_64(step))
        return std::nullopt;
      motion.distances |= step;
    }
    return motion;
  }
};

/// True if all of a tile lies between two neighbouring multiples of a power of two.
bool neverWraps(const Strides &strides) {
  int64_t span = 0;
  for (std::optional<int64_t> step : strides.steps)
    span += step.value_or(0) >= 0 ? step.value_or(0) : Strides::kMaxDivisor;
  return span < strides.divisor;
}

/// Gives each register the word of its run. `word` gets the number of each run's first register.
Scalars forEachRun(const Layout &layout, const BitList &run,
                   llvm::function_ref<llvm::Value *(unsigned)> word) {
  unsigned along = extractBits(maskOf(run), layout.registerMask());
  Scalars words;
  for (unsigned number = 0; number < layout.registers(); ++number)
    words.push_back((number & along) == 0 ? word(number) : words[number & ~along]);
  return words;
}

class MaskWords {
public:
  explicit MaskWords(Emitter &emitter) : emitter(emitter), builder(emitter.builder) {}

  /// For each register, the word of its run. Empty if the mask does not qualify.
  Scalars of(mlir::Value mask, const Layout &layout, const BitList &run) {
    if (isConstantAlong(mask, run)) {
      Scalars bools = emitter.get(mask, layout);
      return forEachRun(layout, run, [&](unsigned first) { return filled(bools[first]); });
    }
    mlir::Operation *op = mask.getDefiningOp();
    if (auto comparison = llvm::dyn_cast<arith::CmpIOp>(op))
      return compare(comparison, layout, run);
    if (llvm::isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op))
      return relabel(op, layout, run);
    if (!llvm::isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) || ++combined > kMostCombined)
      return {};
    Scalars lhs = of(op->getOperand(0), layout, run);
    Scalars rhs = lhs.empty() ? lhs : of(op->getOperand(1), layout, run);
    auto kind = llvm::isa<arith::AndIOp>(op)  ? llvm::Instruction::And
                : llvm::isa<arith::OrIOp>(op) ? llvm::Instruction::Or
                                              : llvm::Instruction::Xor;
    return rhs.empty() ? rhs : forEachRun(layout, run, [&](unsigned first) {
      return builder.CreateBinOp(kind, lhs[first], rhs[first]);
    });
  }

  bool isConstantAlong(mlir::Value value, const BitList &run) {
    return (maskOf(run) & ~emitter.strides.of(value).constantMask()) == 0;
  }

private:
  /// Bounds the work on a mask whose parts share parts.
  static constexpr unsigned kMostCombined = 32;

  llvm::Value *filled(llvm::Value *truth) {
    return builder.CreateSExt(truth, builder.getInt32Ty());
  }

  Scalars relabel(mlir::Operation *op, const Layout &layout, BitList run) {
    BitMap map = sourceBits(op);
    for (int32_t &bit : run)
      bit = map[bit];
    if (llvm::is_contained(run, -1))
      return {};
    Layout from = layout.map(map, indexBits(op->getOperand(0).getType()));
    Scalars words = of(op->getOperand(0), from, run);
    return words.empty() ? words : pickRegisters(words, from, layout, map);
  }

  /// The number of the last column that is at most `distance`, which is unsigned, from the first.
  llvm::Value *lastWithin(llvm::Value *distance, uint32_t distances) {
    distance =
        builder.CreateBinaryIntrinsic(llvm::Intrinsic::umin, distance, builder.getInt32(distances));
    // The highest distances, as far down as each is half of the one before, count in binary.
    unsigned unused = llvm::countl_zero(distances);
    unsigned shift =
        std::numeric_limits<uint32_t>::digits - unused - llvm::countl_one(distances << unused);
    llvm::Value *high = builder.CreateLShr(distance, shift);
    uint32_t below = (1U << shift) - 1;
    if ((distances & below) == 0)
      return high;
    return builder.CreateAdd(builder.CreateShl(high, llvm::popcount(distances & below)),
                             lastWithin(builder.CreateAnd(distance, below), distances & below));
  }

  Scalars compare(arith::CmpIOp op, const Layout &layout, const BitList &run) {
    using enum arith::CmpIPredicate;
    bool isLeft = isConstantAlong(op.getRhs(), run);
    mlir::Value moving = op->getOperand(isLeft ? 0 : 1), bound = op->getOperand(isLeft ? 1 : 0);
    Strides steps = emitter.strides.of(moving);
    std::optional<Motion> motion = Motion::of(steps, run);
    if (!motion || !isConstantAlong(bound, run) ||
        !mlir::getElementTypeOrSelf(moving).isInteger(32))
      return {};
    arith::CmpIPredicate predicate = op.getPredicate();
    bool isEquality = predicate == eq || predicate == ne;
    bool isSigned = llvm::is_contained({slt, sle, sgt, sge}, predicate);
    // Whether the answer at the bound is the same as the answer beyond it.
    bool changesOnArrival =
        llvm::is_contained({slt, sge, ult, uge}, predicate) == (isLeft != motion->falls);
    // The last value before it wraps.
    uint32_t end = (isSigned ? INT32_MAX : UINT32_MAX) + (motion->falls ? 1 : 0);
    bool mayWrap = !isEquality && !neverWraps(steps);

    Scalars starts = emitter.get(moving, layout), bounds = emitter.get(bound, layout);
    Scalars answers = emitter.get(op, layout);
    // Answers that are known already would only be hidden from the code that uses them.
    if (llvm::any_of(answers, llvm::IsaPred<llvm::Constant>))
      return {};
    return forEachRun(layout, run, [&, motion = *motion](unsigned first) {
      llvm::Value *word = filled(answers[first]);
      auto changeAfter = [&](llvm::Value *last, unsigned less) {
        llvm::Value *distance = motion.falls ? builder.CreateSub(starts[first], last)
                                             : builder.CreateSub(last, starts[first]);
        distance = builder.CreateSub(distance, builder.getInt32(less));
        word = builder.CreateXor(
            word, builder.CreateShl(builder.getInt32(~1U), lastWithin(distance, motion.distances)));
      };
      if (isEquality || changesOnArrival)
        changeAfter(bounds[first], 1);
      if (isEquality || !changesOnArrival)
        changeAfter(bounds[first], 0);
      if (mayWrap)
        changeAfter(builder.getInt32(end), 0);
      return word;
    });
  }

  Emitter &emitter;
  Builder &builder;
  unsigned combined = 0;
};

} // namespace

std::optional<Scalars> emitMaskByWords(Emitter &emitter, mlir::Value mask, const Layout &layout) {
  llvm::ArrayRef<int64_t> shape = tile::shapeOf(mask.getType());
  if (emitter.target.has(MaskRegisters) || !mlir::getElementTypeOrSelf(mask).isInteger(1) ||
      shape.size() < 2)
    return std::nullopt;
  uint32_t registers = layout.registerMask();
  BitList run = bitsOf(registers & dimensionMask(shape, shape.size() - 1));
  run.truncate(std::min(run.size(), kWordBits));
  MaskWords packer(emitter);
  if (run.size() < kLeastRunBits || packer.isConstantAlong(mask, run))
    return std::nullopt;
  Scalars elements = packer.of(mask, layout, run);
  if (elements.empty())
    return std::nullopt;
  for (auto [number, element] : llvm::enumerate(elements))
    element =
        emitter.isa->testBit(element, extractBits(depositBits(number, registers), maskOf(run)));
  return elements;
}

} // namespace nereid::codegen
