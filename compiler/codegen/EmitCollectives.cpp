// Reductions and scans. Each index bit of the axis is combined where the layout has it: within the
// thread, by a shuffle, or after one exchange between waves.
#include "compiler/codegen/Crossing.h"
#include "compiler/codegen/scalar/Elementwise.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/layout/Exchange.h"
#include "compiler/layout/Reduction.h"

namespace nereid::codegen {
namespace {

using Combine = llvm::function_ref<Bundle(const Bundle &, const Bundle &)>;

template <class Function>
Bundle mapTiles(const Bundle &tiles, Function function) {
  return llvm::map_to_vector<2>(tiles, function);
}

Bundle chooseTiles(Emitter &emitter, llvm::Value *condition, const Bundle &ifTrue,
                   const Bundle &ifFalse) {
  Bundle result;
  for (auto [lhs, rhs] : llvm::zip(ifTrue, ifFalse))
    result.push_back(choose(emitter, condition, lhs, rhs));
  return result;
}

/// What is left of some tiles, and of the axis, as its bits are combined.
struct Remainder {
  Bundle tiles;
  Layout layout;
  uint32_t axis;

  Remainder without(uint32_t mask, Bundle combined) const {
    return {std::move(combined),
            layout.map(dropping(layout.bits, mask), layout.bits - llvm::popcount(mask)),
            extractBits(axis, ~mask)};
  }

  /// The elements whose register bits within `mask` are those of `index`.
  Bundle part(uint32_t mask, uint32_t index) const {
    Layout rest = without(mask, {}).layout;
    BitMap toWhole = invert(dropping(layout.bits, mask), rest.bits);
    return mapTiles(tiles, [&](const Scalars &tile) {
      return pickRegisters(tile, layout, rest, toWhole, index);
    });
  }
};

Remainder reduceRegisters(Remainder rest, Combine combine) {
  while (uint32_t mask = nextInRegisters(rest.layout, rest.axis)) {
    Bundle total = rest.part(mask, 0);
    for (unsigned number = 1; number < 1U << llvm::popcount(mask); ++number)
      total = combine(total, rest.part(mask, depositBits(number, mask)));
    rest = rest.without(mask, total);
  }
  return rest;
}

class Collective {
public:
  Collective(Emitter &emitter, mlir::Operation *op)
      : emitter(emitter), op(op), body(op->getRegion(0).front()) {
    mlir::Operation *simple = simpleCombiner(op);
    commutes = simple && simple->hasTrait<mlir::OpTrait::IsCommutative>();
  }

  Remainder inputs(unsigned axis) const {
    mlir::Type type = op->getOperand(0).getType();
    return {
        llvm::map_to_vector<2>(op->getOperands(), [&](mlir::Value v) { return emitter.get(v); }),
        Layout::of(type), dimensionMask(tile::shapeOf(type), axis)};
  }

  Bundle combine(const Bundle &lhs, const Bundle &rhs) {
    Bundle arguments = lhs;
    llvm::append_range(arguments, rhs);
    size_t count = lhs[0].size();
    bool isStraight = llvm::all_of(body.without_terminator(), [](mlir::Operation &inner) {
      return inner.hasTrait<mlir::OpTrait::Elementwise>() ||
             llvm::isa<mlir::arith::ConstantOp>(inner);
    });
    if (isStraight)
      return combineAll(arguments, count);
    Bundle results(lhs.size());
    for (size_t i = 0; i < count; ++i) {
      for (auto [argument, elements] : llvm::zip(body.getArguments(), arguments))
        emitter.set(argument, {elements[i]});
      for (auto [result, one] : llvm::zip(results, emitter.emitBlock(body)))
        result.push_back(one[0]);
    }
    return results;
  }

  /// Both lanes of a pair get the same bits, whatever the combiner.
  Bundle combineWithPartner(const Bundle &own, const Bundle &other, llvm::Value *isSecond) {
    if (commutes)
      return combine(own, other);
    return combine(chooseTiles(emitter, isSecond, other, own),
                   chooseTiles(emitter, isSecond, own, other));
  }

  /// Combines each lane's tiles with those of the lane that differs in one bit.
  Bundle combineAcross(const Bundle &tiles, unsigned lane) {
    if (!emitter.isa->swapsLanes(1U << lane))
      return combineWithPartner(tiles, partners(tiles, lane), emitter.threadBit(lane));
    std::array<Bundle, 2> sides;
    for (const Scalars &tile : tiles) {
      auto pairs = llvm::map_to_vector(packWords(emitter.builder, tile), [&](llvm::Value *word) {
        return emitter.isa->swapLanes(word, 1U << lane);
      });
      for (unsigned side : {0, 1})
        sides[side].push_back(unpackWords(
            emitter.builder, llvm::map_to_vector(pairs, [&](auto pair) { return pair[side]; }),
            tile[0]->getType(), tile.size()));
    }
    return combine(sides[0], sides[1]);
  }

  Bundle partners(const Bundle &tiles, unsigned lane) {
    return mapTiles(tiles, [&](const Scalars &tile) { return fromPartner(emitter, tile, lane); });
  }

  /// Gives each wave what the others along the axis hold.
  Remainder gatherWaves(const Remainder &rest, const Layout &gathered) {
    return {
        convertThroughShared(emitter, op, rest.tiles, op->getOperandTypes(), rest.layout, gathered),
        gathered, rest.axis};
  }

  Emitter &emitter;

private:
  Bundle combineAll(const Bundle &arguments, size_t count) {
    for (auto [argument, elements] : llvm::zip(body.getArguments(), arguments))
      emitter.set(argument, elements);
    auto operandsOf = [&](mlir::Operation &inner) {
      return llvm::map_to_vector<2>(inner.getOperands(),
                                    [&](mlir::Value v) { return emitter.get(v); });
    };
    for (mlir::Operation &inner : body.without_terminator())
      for (auto [result, elements] :
           llvm::zip(inner.getResults(), emitter.emitElements(&inner, operandsOf(inner), count)))
        emitter.set(result, elements);
    Bundle results = operandsOf(body.back());
    for (Scalars &result : results)
      result.resize(count, result.front());
    return results;
  }

  mlir::Operation *op;
  mlir::Block &body;
  bool commutes;
};

/// Sweeps up the bits of the axis to total ever larger groups, and down again to hand each group
/// the total of all before it. A combiner need have no identity, so a flag says whether there is
/// one.
class Scan : Collective {
public:
  Scan(Emitter &emitter, tile::ScanOp op) : Collective(emitter, op), scan(op) {}

  Bundle run() {
    Remainder all = inputs(scan.getAxis());
    return extend(before(all), all.tiles);
  }

private:
  struct Prefix {
    Bundle tiles;
    Scalars exists;
  };

  Bundle extend(const Prefix &prefix, const Bundle &own) {
    Builder &builder = emitter.builder;
    if (llvm::all_equal(prefix.exists) && prefix.exists[0] == builder.getFalse())
      return own;
    Bundle result = combine(prefix.tiles, own);
    for (auto [combined, alone] : llvm::zip(result, own))
      for (auto [element, other, exists] : llvm::zip(combined, alone, prefix.exists))
        element = builder.CreateSelect(exists, element, other);
    return result;
  }

  /// What comes before the first element. A sum starts from the zero that changes nothing.
  Prefix nothing(const Remainder &rest) {
    unsigned count = rest.layout.registers();
    if (!llvm::isa_and_nonnull<mlir::arith::AddFOp, mlir::arith::AddIOp>(simpleCombiner(scan)))
      return {rest.tiles, Scalars(count, emitter.builder.getFalse())};
    llvm::Type *type = rest.tiles[0][0]->getType();
    llvm::Value *zero = type->isIntegerTy() ? llvm::Constant::getNullValue(type)
                                            : llvm::ConstantFP::getNegativeZero(type);
    return {{Scalars(count, zero)}, Scalars(count, emitter.builder.getTrue())};
  }

  Prefix before(const Remainder &rest) {
    if (rest.axis == 0)
      return nothing(rest);
    uint32_t mask = rest.axis & -rest.axis;
    if ((mask & rest.layout.registerMask()) != 0)
      return acrossRegisters(rest, mask);
    if ((mask & rest.layout.laneMask()) != 0)
      return acrossLanes(rest, mask);
    Remainder gathered = gatherWaves(rest, gatheredInRegisters(rest.layout, rest.axis));
    Prefix prefix = before(gathered);
    auto keepOwn = [&](const Scalars &tile) {
      return convertInWave(emitter, tile, gathered.layout, rest.layout);
    };
    return {mapTiles(prefix.tiles, keepOwn), keepOwn(prefix.exists)};
  }

  Prefix acrossRegisters(const Remainder &rest, uint32_t mask) {
    bool reverse = scan.getReverse();
    Bundle first = rest.part(mask, reverse ? mask : 0);
    Prefix prefix = before(rest.without(mask, combine(first, rest.part(mask, reverse ? 0 : mask))));
    auto join = [&](const Scalars &early, const Scalars &late) {
      return joinRegisters(reverse ? late : early, reverse ? early : late, rest.layout,
                           llvm::countr_zero(mask));
    };
    Prefix result{{},
                  join(prefix.exists, Scalars(prefix.exists.size(), emitter.builder.getTrue()))};
    for (auto [early, late] : llvm::zip(prefix.tiles, extend(prefix, first)))
      result.tiles.push_back(join(early, late));
    return result;
  }

  Prefix acrossLanes(const Remainder &rest, uint32_t mask) {
    Builder &builder = emitter.builder;
    unsigned lane = llvm::find(rest.layout.lanes, mask) - rest.layout.lanes.begin();
    llvm::Value *isSecond =
        builder.CreateXor(emitter.threadBit(lane), builder.getInt1(scan.getReverse()));
    Bundle other = partners(rest.tiles, lane);
    Prefix prefix = before(rest.without(mask, combineWithPartner(rest.tiles, other, isSecond)));
    prefix.tiles = chooseTiles(emitter, isSecond, extend(prefix, other), prefix.tiles);
    for (llvm::Value *&exists : prefix.exists)
      exists = builder.CreateOr(exists, isSecond);
    return prefix;
  }

  tile::ScanOp scan;
};

void setResults(Emitter &emitter, mlir::Operation *op, const Bundle &tiles) {
  for (auto [result, elements] : llvm::zip(op->getResults(), tiles))
    emitter.set(result, elements);
}

} // namespace

void emitOp(Emitter &emitter, tile::ReduceOp op) {
  Collective collective(emitter, op);
  auto combine = [&](const Bundle &lhs, const Bundle &rhs) { return collective.combine(lhs, rhs); };
  auto reduceInWave = [&](Remainder rest) {
    rest = reduceRegisters(rest, combine);
    for (unsigned lane = 0; lane < rest.layout.lanes.size(); ++lane)
      if (uint32_t mask = rest.layout.lanes[lane] & rest.axis)
        rest = rest.without(mask, collective.combineAcross(rest.tiles, lane));
    return rest;
  };
  Remainder rest = reduceInWave(collective.inputs(op.getAxis()));
  if (rest.axis != 0)
    rest = reduceInWave(collective.gatherWaves(rest, gatheredToReduce(rest.layout, rest.axis)));
  setResults(emitter, op, rest.tiles);
}

void emitOp(Emitter &emitter, tile::ScanOp op) { setResults(emitter, op, Scan(emitter, op).run()); }

void emitOp(Emitter &emitter, wave::PartialSumOp op) {
  mlir::RankedTensorType type = op.getSource().getType();
  Remainder all{{emitter.get(op.getSource())},
                Layout::of(type),
                dimensionMask(type.getShape(), op.getAxis())};
  auto add = [&](const Bundle &lhs, const Bundle &rhs) {
    return Bundle{emitSums(emitter.isa->scalar(), lhs[0], rhs[0])};
  };
  setResults(emitter, op, reduceRegisters(all, add).tiles);
}

void emitOp(Emitter &emitter, wave::VoteOp op) {
  llvm::SmallPtrSet<llvm::Value *, 8> seen;
  llvm::Value *any = emitter.builder.getFalse();
  for (llvm::Value *element : emitter.get(op.getSource()))
    if (seen.insert(element).second)
      any = emitter.builder.CreateOr(any, element);
  emitter.set(op, {emitter.isa->anyLane(any)});
}

} // namespace nereid::codegen
