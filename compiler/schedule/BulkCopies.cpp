#include "compiler/schedule/BulkCopies.h"

#include "compiler/analysis/Memory.h"
#include "compiler/layout/Product.h"
#include "compiler/schedule/Pages.h"
#include "runtime/LaunchPlan.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

TensorMapPlan::Format formatOf(Operation *access) {
  using enum TensorMapPlan::Format;
  Type element = isa<tile::AtomicOp>(access) ? getElementTypeOrSelf(access->getResult(0)) : Type();
  return !isa_and_nonnull<FloatType>(element) ? Integer : element.isBF16() ? Bfloat : Float;
}

} // namespace

std::optional<BulkBox> boxFor(Operation *access, wave::BufferType buffer) {
  auto view = pointerOf(access).getDefiningOp<tile::ViewOp>();
  std::optional<unsigned> inner = view ? BulkBox::innerDimension(view) : std::nullopt;
  std::optional<BulkBox> box = inner ? BulkBox::of(buffer, *inner) : std::nullopt;
  if (!box || !view.getOffsets())
    return box;
  std::optional<Pages> pages = isa<tile::LoadOp>(access) ? Pages::of(view) : std::nullopt;
  if (!pages)
    return std::nullopt;
  // A tall tile has a box for each wave of a producer, however large its pages are.
  auto share = static_cast<unsigned>(view.getType().getDimSize(1 - box->inner)) / WarpGroup::kWaves;
  box->rows = share < Pages::kLeastRows ? pages->rows : std::min(pages->rows, share);
  return box;
}

std::optional<unsigned> planTensorMap(Operation *access, const BulkBox &box,
                                      KernelContext &context) {
  auto decline = [&](const Twine &reason) {
    context.missed(access, "not a bulk copy: " + reason);
    return std::nullopt;
  };
  if (!context.options.speculate)
    return decline("the driver may refuse a tensor map");
  auto view = pointerOf(access).getDefiningOp<tile::ViewOp>();
  auto kernel = access->getParentOfType<tile::KernelOp>();
  unsigned unit = tile::elementBytes(view.getBase().getType().getPointee());
  if (maskOf(access))
    return decline("the mask is not a rectangle");
  std::optional<Pages> pages = Pages::of(view);
  if (!view.getStarts().empty() && !pages &&
      !(isa<tile::LoadOp>(access) && view->hasAttr(wave::kOneSidedAttr)))
    return decline("the tile may start before its tensor");
  if (auto load = dyn_cast<tile::LoadOp>(access); load && !isZeroFill(load.getOther()))
    return decline("masked elements are not zero");
  if (auto store = dyn_cast<tile::StoreOp>(access);
      store && store.getCache() == tile::CacheHint::WriteThrough)
    return decline("the store must write through");
  if ((unit << Contiguity::of(access).vectorBits) != kVectorBytes)
    return decline("the start, the stride or the row's length may not be a multiple of 16 bytes");

  Roots roots = rootsOf(view);
  unsigned argument = llvm::countr_zero(roots);
  ArrayRef<int32_t> divisors = kernel.getDivisors();
  if (!llvm::has_single_bit(roots) || argument >= divisors.size() ||
      divisors.size() >= std::numeric_limits<Roots>::digits || divisors[argument] < kVectorBytes)
    return decline("the pointers do not come from one aligned argument");

  using Op = PlanBuilder::Op;
  PlanBuilder &plan = context.plan;
  Value scalar = pages ? pages->scalar : view.getStrides()[1 - box.inner];
  std::optional<PlanBuilder::Step> stride = scalar ? plan.hostValue(scalar) : plan.constant(1);
  if (!stride)
    return decline("the stride is not a function of the arguments");
  PlanBuilder::Step bytes =
      plan.apply(Op::Mul, *stride, plan.constant(unit * (pages ? pages->factor : 1)));
  // The hardware allows 2^40; below 2^31 a row's offset needs only a 32-bit multiplication.
  if (!plan.require({plan.apply(Op::LessEqual, plan.constant(1), bytes),
                     plan.apply(Op::LessEqual, bytes, plan.constant(INT32_MAX))},
                    access->getLoc(), "a row stride is positive and below 2 GiB"))
    return decline("the stride may not be positive");

  constexpr uint64_t kReach = uint64_t{1} << (BulkBox::kHighBits - BulkBox::kLowBits);
  TensorMapPlan map{argument,
                    unit,
                    box.columns * unit,
                    {box.columns, box.rows, kReach, kReach},
                    {box.columns, box.rows, 1, 1},
                    {bytes, plan.constant(int64_t{1} << BulkBox::kLowBits),
                     plan.constant(int64_t{1} << BulkBox::kHighBits)},
                    formatOf(access)};
  const std::vector<TensorMapPlan> &maps = plan.current().tensorMaps;
  if (maps.size() == kMaxTensorMaps && !llvm::is_contained(maps, map))
    return decline("a launch takes at most " + Twine(kMaxTensorMaps) + " tensor maps");
  return plan.addTensorMap(map);
}

} // namespace nereid::scheduling
