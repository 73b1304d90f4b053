// The plain kernel is placed first, and the merged one copies its decisions.
//
// 1. A float sum is written out step by step, in the order of the plain kernel's layout. A sum of
//    two is the same in any layout. A running sum keeps the same parts until its loop has ended.
// 2. A product takes the same instruction, the same bits of K and as many chains. A warp group's
//    instruction may stand in for one chain of a wave's on 16-bit floats, since both sum 16 terms
//    in the same units.
// 3. A division is exact in both kernels or in neither.
// 4. A multiplication must fuse with its sums in both kernels or in neither. That is only checked:
//    here, so that a smaller group may be tried, and again in the code that both kernels become.
#include "compiler/merge/Rounding.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Division.h"
#include "compiler/layout/Chains.h"
#include "compiler/layout/Reduction.h"
#include "compiler/merge/Parts.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/RunningSum.h"

using namespace mlir;

namespace nereid::merging {
namespace {

constexpr StringLiteral kNumberAttr = "merge.number";

bool hasFloats(Operation *op) {
  return llvm::any_of(op->getResultTypes(),
                      [](Type type) { return isa<FloatType>(getElementTypeOrSelf(type)); });
}

bool isSum(Operation *op) {
  return isa<tile::ReduceOp>(op) && isa_and_nonnull<arith::AddFOp>(simpleCombiner(op));
}

std::optional<int64_t> numberOf(Operation *op) {
  auto number = op->getAttrOfType<IntegerAttr>(kNumberAttr);
  return number ? std::optional(number.getInt()) : std::nullopt;
}

/// A sum of products would fuse them as its layout happens to allow.
bool hasFreeOrder(Operation *op) {
  if (!isa<tile::ReduceOp, tile::ScanOp>(op) || !hasFloats(op))
    return false;
  if (!isSum(op))
    return !isa_and_nonnull<arith::MaxNumFOp, arith::MinNumFOp, arith::MaximumFOp,
                            arith::MinimumFOp>(simpleCombiner(op));
  Operation *source = op->getOperand(0).getDefiningOp();
  while (isa_and_nonnull<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return isa_and_nonnull<arith::MulFOp>(source);
}

/// As `backend/Fusion.cpp` will find it. A free tile is computed anew where it is used.
bool isOnlySummed(Operation *product, Operation *op) {
  bool isFree = !wave::layoutAttrOf(product->getResult(0).getType());
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    if (isa<arith::AddFOp, arith::SubFOp>(user))
      return (isFree && tile::isTile(product->getResult(0))) ||
             user->getBlock() == product->getBlock();
    return (isa<tile::SplatOp, tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(user) ||
            (isFree && isa<wave::ConvertOp>(user))) &&
           isOnlySummed(product, user);
  });
}

std::string formOf(wave::MmaOp op, const Target &target) {
  std::string text;
  llvm::raw_string_ostream out(text);
  Type element = wave::tileOf(op.getLhs().getType()).getElementType();
  out << element << op.getDepthBitsAttr() << chainsOf(op, target) << ' '
      << (op.getSteps() ? op.getSteps()->back() : Product::of(op, target).stepCount()) << ' ';
  if (!target.has(WarpGroups) || element.getIntOrFloatBitWidth() != 16)
    out << op.getWarpGroup() << op.getInstructionAttr();
  return text;
}

/// The input of a sum after some of its steps.
Value takeSteps(OpBuilder &builder, tile::ReduceOp sum, ArrayRef<uint32_t> steps) {
  ImplicitLocOpBuilder at(sum.getLoc(), builder);
  unsigned axis = sum.getAxis();
  Value rest = sum.getInputs()[0];
  for (uint32_t mask : steps) {
    if (!llvm::has_single_bit(mask)) {
      SmallVector<Value> parts;
      splitInto(parts, at, rest, axis, mask);
      rest = parts.front();
      for (Value part : llvm::drop_begin(parts))
        rest = arith::AddFOp::create(at, rest, part);
      continue;
    }
    SmallVector<int64_t> half(tile::shapeOf(rest.getType()));
    half[axis] /= 2;
    Value pairs = isolate(at, rest, axis, llvm::countr_zero(mask));
    auto type = cast<RankedTensorType>(pairs.getType());
    SmallVector<int64_t> shape(type.getShape());
    shape.erase(shape.begin() + axis + 1);
    auto step = cast<tile::ReduceOp>(at.clone(*sum));
    step->removeAttr(kNumberAttr);
    step->setOperand(0, pairs);
    step.setAxis(axis + 1);
    step.getResult(0).setType(type.clone(shape));
    rest = reshapeTo(at, step.getResult(0), half);
  }
  return rest;
}

} // namespace

Operation *Rounding::mark(tile::KernelOp kernel) {
  SmallVector<Operation *> ops = collectOps<Operation *>(kernel);
  if (Operation **found = llvm::find_if(ops, hasFreeOrder); found != ops.end())
    return *found;
  for (auto [number, op] : llvm::enumerate(ops))
    if (isSum(op) || (isa<tile::DotOp, arith::MulFOp, arith::DivFOp>(op) && hasFloats(op)))
      op->setAttr(kNumberAttr, Builder(op).getI64IntegerAttr(static_cast<int64_t>(number)));
  return nullptr;
}

Rounding Rounding::takeFrom(tile::KernelOp placed, const Target &target) {
  Rounding found;
  placed.walk([&](Operation *op) {
    std::optional<int64_t> number = numberOf(op);
    if (!number)
      return;
    op->removeAttr(kNumberAttr);
    auto stepsAlong = [&](unsigned axis, bool onlyInThread) {
      Type type = op->getOperand(0).getType();
      return reductionSteps(Layout::of(type), dimensionMask(tile::shapeOf(type), axis),
                            onlyInThread);
    };
    if (auto sum = dyn_cast<tile::ReduceOp>(op)) {
      Steps steps = stepsAlong(sum.getAxis(), false);
      Sum own{steps, getElementTypeOrSelf(sum.getResult(0))};
      if (found.sums.try_emplace(*number, own).first->second.steps != steps)
        found.twofold.insert(*number);
    } else if (auto part = dyn_cast<wave::PartialSumOp>(op)) {
      Steps steps = stepsAlong(part.getAxis(), true);
      if (found.partialSums.try_emplace(*number, steps).first->second != steps)
        found.twofold.insert(*number);
    } else if (auto product = dyn_cast<wave::MmaOp>(op)) {
      found.products[*number] = {product.getInstructionAttr(), product.getDepthBitsAttr(),
                                 chainsOf(product, target)};
      found.forms[*number].insert(formOf(product, target));
    } else if (isa<arith::DivFOp>(op)) {
      bool isExact = found.divisions[*number] = dividesExactly(op);
      found.forms[*number].insert(isExact ? "exact" : "approximate");
    } else if (!op->hasAttr(tile::kRoundedAttr) && isOnlySummed(op, op)) {
      found.forms[*number].insert("fused");
    } else {
      found.forms[*number].insert("rounded");
    }
  });
  return found;
}

std::set<int64_t> Rounding::imposeOnLoops(tile::KernelOp copy) const {
  std::set<int64_t> written;
  auto stepsOf = [&](tile::ReduceOp sum) {
    auto found = partialSums.find(numberOf(sum).value_or(-1));
    return found == partialSums.end() ? nullptr : &found->second;
  };
  auto partsOf = [&](tile::ReduceOp sum) -> RankedTensorType {
    if (!stepsOf(sum))
      return {};
    auto type = cast<RankedTensorType>(sum.getInputs()[0].getType());
    SmallVector<int64_t> shape(type.getShape());
    for (uint32_t mask : *stepsOf(sum))
      shape[sum.getAxis()] >>= llvm::popcount(mask);
    return type.clone(shape);
  };
  for (scf::ForOp loop : loopsOf(copy)) {
    for (unsigned index = 0, count = loop.getNumResults(); index < count; ++index) {
      std::optional<RunningSum> found = RunningSum::match(loop, index, partsOf);
      if (!found)
        continue;
      // A total that nothing uses is gone, and only its parts are left.
      if (auto total = sums.find(numberOf(found->last).value_or(-1)); total != sums.end())
        found->parts = found->parts.clone(total->second.element);
      loop = found->sink(loop, index, [&](OpBuilder &builder, tile::ReduceOp sum) {
        written.insert(numberOf(sum).value_or(-1));
        return takeSteps(builder, sum, *stepsOf(sum));
      });
    }
  }
  removeDeadOps(copy);
  return written;
}

Operation *Rounding::impose(tile::KernelOp copy) const {
  std::set<int64_t> running = imposeOnLoops(copy);
  for (Operation *op : collectOps<Operation *>(copy)) {
    int64_t number = numberOf(op).value_or(-1);
    if (number >= 0 && isSum(op) &&
        (!sums.contains(number) || twofold.contains(number) ||
         partialSums.contains(number) != running.contains(number)))
      return op;
    if (auto product = products.find(number);
        product != products.end() && product->second.instruction) {
      op->setAttr(tile::kDepthBitsAttr, product->second.depthBits);
      op->setAttr(tile::kInstructionAttr, product->second.instruction);
      op->setAttr(kChainsAttr, Builder(op).getI64IntegerAttr(product->second.chains));
    } else if (auto division = divisions.find(number); division != divisions.end()) {
      op->setAttr(kExactAttr, BoolAttr::get(op->getContext(), division->second));
    } else if (auto sum = sums.find(number); sum != sums.end()) {
      op->setAttr(tile::kRoundedAttr, UnitAttr::get(op->getContext()));
      ArrayRef<uint32_t> steps = sum->second.steps;
      // The op itself takes the last step, if that is a sum of two.
      OpBuilder builder(op);
      op->setOperand(0, takeSteps(builder, cast<tile::ReduceOp>(op),
                                  steps.drop_back(!steps.empty() && steps.back() == 1 ? 1 : 0)));
    }
  }
  return nullptr;
}

} // namespace nereid::merging
