#include "compiler/transforms/Placement.h"

#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Strides.h"
#include "compiler/layout/SharedLayout.h"

using namespace mlir;

namespace nereid {
namespace {

/// Memory moves in sectors of this size, so a shorter run wastes part of one.
constexpr unsigned kSectorBytes = 32;
constexpr unsigned kLineBytes = 128;
/// A tile this small comes from the cache faster than through shared memory, in any layout.
constexpr unsigned kSmallTileBytes = 2048;
/// A store has no cache to merge its pieces.
constexpr unsigned kSmallStoreBytes = 512;

/// The tile that an access reads or writes.
Value dataOf(Operation *access) {
  return isa<tile::StoreOp>(access) ? access->getOperand(1) : access->getResult(0);
}

uint32_t reducedMask(tile::ReduceOp reduce) {
  return dimensionMask(tile::shapeOf(reduce.getInputs()[0].getType()), reduce.getAxis());
}

Layout without(const Layout &layout, uint32_t mask) {
  return layout.map(dropping(layout.bits, mask), layout.bits - llvm::popcount(mask));
}

/// The layout of a pair of tiles whose last dimension is in registers.
Layout paired(const Layout &half) {
  return half.map(invert(dropping(half.bits + 1, 1), half.bits), half.bits + 1);
}

Layout sourceLayout(Operation *op, const Layout &result) {
  return result.map(sourceBits(op), indexBits(op->getOperand(0).getType()));
}

/// The offsets of an access's indexed dimension, or null.
Value offsetsOf(Operation *access) {
  auto view = pointerOf(access).getDefiningOp<tile::ViewOp>();
  return view ? view.getOffsets() : Value();
}

uint32_t indexedMask(tile::ViewOp view) {
  return dimensionMask(view.getType().getShape(), view.getIndexed().value_or(0));
}

/// The layout in which an access needs those.
Layout rowsOf(tile::ViewOp view, const Layout &access) {
  return without(access, ((1U << access.bits) - 1) & ~indexedMask(view));
}

/// Whether an access in this layout is about as efficient as a coalesced one.
bool suits(Operation *access, const Layout &layout) {
  Contiguity contiguity = Contiguity::of(access);
  unsigned unit = tile::elementBytes(dataOf(access).getType());
  bool isStore = isa<tile::StoreOp>(access);
  if (contiguity.bits.empty() ||
      (unit << layout.bits) <= (isStore ? kSmallStoreBytes : kSmallTileBytes))
    return true;
  // Single sectors take four times the requests of whole lines. For a load that costs no more than
  // a conversion would, and a bulk reduction may stand in for an atomic.
  unsigned least = isStore ? 2 * kSectorBytes : kSectorBytes;
  unsigned vector = contiguity.vectorIn(layout).size();
  // The cache merges a thread's neighbouring vectors, but an atomic pays for each sector it meets.
  bool mayInterleave = (unit << vector) == kVectorBytes && !isa<tile::AtomicOp>(access);
  uint32_t served = layout.laneMask() | (mayInterleave ? layout.registerMask() : 0);
  unsigned run = vector;
  while (run < contiguity.bits.size() && (served >> contiguity.bits[run] & 1) != 0)
    ++run;
  return (run == contiguity.bits.size() || (unit << run) >= least) &&
         (vector == contiguity.vectorBits || (unit << vector) >= kVectorBytes / 2 ||
          layout.registers() <= 2U << vector);
}

/// Whether an access is one side of the transposition of a narrow matrix, on a chip with no
/// instruction that moves such a matrix between registers and shared memory.
bool isTurnedInRegisters(Operation *access, const Target &target) {
  Value data = dataOf(access);
  if (target.has(MatrixLoad) || tile::shapeOf(data.getType()).size() != 2 ||
      tile::elementBytes(data.getType()) >= sizeof(uint32_t))
    return false;
  if (isa<tile::StoreOp>(access))
    return data.getDefiningOp<tile::PermuteOp>();
  return llvm::any_of(data.getUsers(), [](Operation *user) {
    return isa<tile::PermuteOp>(user) &&
           llvm::none_of(user->getUsers(), llvm::IsaPred<tile::DotOp>);
  });
}

/// Whether an op is likely to take a tile from shared memory.
bool takesOperand(Operation *op) {
  return isa<arith::BitcastOp>(op) ? llvm::all_of(op->getUsers(), takesOperand)
                                   : isa<tile::DotOp, tile::PermuteOp>(op);
}

/// Whether some term of an address counts up by one along a bit, wraps and clamps aside.
bool mostlyCounts(Value value, int32_t bit, StrideAnalysis &strides, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 12;
  Operation *op = value.getDefiningOp();
  if (!op || !tile::isTile(value) || bit < 0 || depth == kMaxDepth)
    return false;
  if (std::optional<int64_t> step = strides.of(value).steps[bit];
      step && isa<IntegerType>(getElementTypeOrSelf(value)))
    return step == 1;
  auto counts = [&](Value operand) { return mostlyCounts(operand, bit, strides, depth + 1); };
  if (isa<tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op))
    return mostlyCounts(op->getOperand(0), sourceBits(op)[bit], strides, depth + 1);
  if (isa<arith::RemSIOp, arith::RemUIOp, arith::SubIOp, arith::ExtSIOp, tile::HintOp>(op))
    return counts(op->getOperand(0));
  return isa<tile::AddPtrOp, arith::AddIOp, arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands(), counts);
}

/// The bits of the dimension along which pointers of unknown contiguity most likely run.
BitList likelyRun(Value pointer) {
  StrideAnalysis strides;
  ArrayRef<int64_t> shape = tile::shapeOf(pointer.getType());
  for (unsigned dimension = shape.size(); dimension-- > 0;)
    if (BitList bits = bitsOf(dimensionMask(shape, dimension));
        !bits.empty() && mostlyCounts(pointer, bits[0], strides))
      return bits;
  return {};
}

} // namespace

Placement::Placement(tile::KernelOp kernel, KernelContext &context)
    : kernel(kernel), context(context) {
  FreeTiles free;
  auto add = [&](ValueRange values) {
    for (Value value : values)
      if (!free.contains(value))
        placed.insert(value);
  };
  kernel.walk([&](Operation *op) {
    add(op->getResults());
    for (Region &region : op->getRegions())
      add(region.getArguments());
  });
  kernel.walk([&](Operation *op) {
    if (Value pointer = pointerOf(op); pointer && tile::isTile(pointer))
      accesses.push_back(op);
    if (op->hasTrait<OpTrait::Elementwise>() ||
        isa<tile::ReshapeOp, tile::InlineAsmOp, tile::ScanOp>(op))
      link(llvm::to_vector(llvm::concat<Value>(op->getResults(), op->getOperands())));
    if (isa<tile::ReduceOp, tile::JoinOp>(op))
      link(op->getOperands());
    if (isa<tile::ReduceOp, tile::SplitOp>(op))
      link(op->getResults());
    if (auto dot = dyn_cast<tile::DotOp>(op))
      link({dot.getResult(), dot.getAccumulator()});
    if (auto gather = dyn_cast<tile::GatherOp>(op))
      link({gather.getResult(), gather.getIndices()});
    linkControlFlow(op);
  });
}

void Placement::link(ValueRange values) {
  Value first;
  for (Value value : values) {
    if (isFree(value))
      continue;
    if (first) {
      neighbours[first].push_back(value);
      neighbours[value].push_back(first);
    } else {
      first = value;
    }
  }
}

void Placement::linkControlFlow(Operation *op) {
  auto flow = [&](MutableArrayRef<OpOperand> operands, ValueRange targets) {
    for (auto [operand, target] : llvm::zip(operands, targets)) {
      destinations[&operand] = target;
      link({target, operand.get()});
    }
  };
  auto pair = [&](ValueRange arguments, ValueRange results) {
    for (auto [argument, result] : llvm::zip(arguments, results)) {
      twins[argument] = result;
      twins[result] = argument;
    }
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    flow(loop.getInitArgsMutable(), loop.getResults());
    flow(loop.getBody()->getTerminator()->getOpOperands(), loop.getResults());
    pair(loop.getRegionIterArgs(), loop.getResults());
  } else if (auto branch = dyn_cast<scf::IfOp>(op); branch && op->getNumResults() > 0) {
    flow(branch.thenYield()->getOpOperands(), branch.getResults());
    flow(branch.elseYield()->getOpOperands(), branch.getResults());
  } else if (auto repeat = dyn_cast<scf::WhileOp>(op)) {
    flow(repeat->getOpOperands(), repeat.getBeforeArguments());
    flow(repeat.getYieldOp()->getOpOperands(), repeat.getBeforeArguments());
    flow(repeat.getConditionOp()->getOpOperands().drop_front(), repeat.getResults());
    pair(repeat.getAfterArguments(), repeat.getResults());
  }
}

const Layout *Placement::layoutOf(Value value) const {
  auto found = layouts.find(value);
  return found == layouts.end() ? nullptr : &found->second;
}

void Placement::anchor(Value value, const Layout &layout) {
  if (isFree(value) || !layouts.try_emplace(value, layout).second)
    return;
  fresh.push_back(value);
  if (Value twin = twins.lookup(value))
    anchor(twin, layout);
}

void Placement::spread() {
  while (!fresh.empty() || !deferred.empty()) {
    if (fresh.empty()) {
      anchor(deferred.front().first, deferred.front().second);
      deferred.pop_front();
      continue;
    }
    Value value = fresh.front();
    fresh.pop_front();
    visit(value, Layout(layouts[value]));
  }
}

void Placement::visit(Value value, const Layout &layout) {
  for (Value neighbour : neighbours.lookup(value))
    anchor(neighbour, layout);

  if (Operation *op = value.getDefiningOp()) {
    if (isa<tile::PermuteOp, tile::JoinOp>(op))
      anchor(op->getOperand(0), sourceLayout(op, layout));
    else if (isa<tile::SplitOp>(op))
      anchor(op->getOperand(0), paired(layout));
    else if (isa<tile::BroadcastOp>(op))
      deferred.emplace_back(op->getOperand(0), sourceLayout(op, layout));
    else if (pointerOf(op))
      decideAccess(op, layout);
  }
  for (Operation *user : value.getUsers()) {
    if (isa<tile::PermuteOp>(user))
      anchor(user->getResult(0), layout.map(invert(sourceBits(user), layout.bits), layout.bits));
    else if (isa<tile::JoinOp>(user))
      anchor(user->getResult(0), paired(layout));
    else if (isa<tile::SplitOp>(user))
      anchor(user->getResult(0), without(layout, 1));
    else if (auto reduce = dyn_cast<tile::ReduceOp>(user))
      deferred.emplace_back(reduce.getResult(0), without(layout, reducedMask(reduce)));
    else if (pointerOf(user) && !isa<tile::LoadOp>(user) && value == user->getOperand(1))
      decideAccess(user, layout);
  }
}

bool Placement::anchorAccess(Operation *access, const Layout &layout) {
  if (!accessLayouts.try_emplace(access, layout).second)
    return false;
  for (Value value : llvm::concat<Value>(access->getOperands(), access->getResults()))
    deferred.emplace_back(value, layout);
  if (Value offsets = offsetsOf(access))
    deferred.emplace_back(offsets, rowsOf(pointerOf(access).getDefiningOp<tile::ViewOp>(), layout));
  return true;
}

void Placement::decideAccess(Operation *access, const Layout &wanted) {
  if (!accessLayouts.contains(access))
    anchorAccess(access, suits(access, wanted) ? wanted : coalesced(access));
}

/// Gathers of one shape usually share their indices, which one layout saves from being converted.
const Layout *Placement::siblingLayout(Operation *access) const {
  auto gathers = [&](Operation *op) { return !isFree(pointerOf(op)) || offsetsOf(op); };
  if (!gathers(access) || !isa<tile::LoadOp>(access))
    return nullptr;
  for (Operation *other : accesses) {
    auto found = accessLayouts.find(other);
    if (found != accessLayouts.end() && other->getBlock() == access->getBlock() && gathers(other) &&
        pointerOf(other).getType() == pointerOf(access).getType() &&
        Contiguity::of(other).bits == Contiguity::of(access).bits && suits(access, found->second))
      return &found->second;
  }
  return nullptr;
}

Layout Placement::coalesced(Operation *access) const {
  // Accesses that run the same way over tiles of one size are likely to share a layout, which
  // must then suit the widest.
  Contiguity own = Contiguity::of(access);
  unsigned bits = indexBits(pointerOf(access).getType());
  if (const Layout *layout = siblingLayout(access))
    return *layout;
  unsigned vectorBits = own.vectorBits;
  bool isStaged = isa<tile::LoadOp>(access) && llvm::all_of(access->getUsers(), takesOperand);
  for (Operation *other : own.vectorBits > 0 && !isStaged && !isa<tile::AtomicOp>(access)
                              ? ArrayRef(accesses)
                              : ArrayRef<Operation *>()) {
    Contiguity theirs = Contiguity::of(other);
    if (indexBits(pointerOf(other).getType()) == bits && theirs.vectorBits > vectorBits &&
        theirs.bits[0] == own.bits[0] &&
        (tile::elementBytes(dataOf(access).getType()) << own.vectorBits) == kVectorBytes)
      vectorBits = std::min(theirs.vectorBits, own.vectorBits + 1);
  }
  // Two vectors side by side are two stores that each write half of every sector.
  auto wouldBeSplit = [&](Operation *other) {
    Contiguity theirs = Contiguity::of(other);
    return isa<tile::StoreOp>(other) && indexBits(pointerOf(other).getType()) == bits &&
           other->getParentOfType<LoopLikeOpInterface>() ==
               access->getParentOfType<LoopLikeOpInterface>() &&
           theirs.vectorBits > 0 && theirs.vectorBits + 1 == vectorBits &&
           theirs.bits[0] == own.bits[0] &&
           (tile::elementBytes(dataOf(other).getType()) << theirs.vectorBits) == kVectorBytes;
  };
  if (!isStaged && llvm::any_of(accesses, wouldBeSplit))
    --vectorBits;
  if (offsetsOf(access) && !own.bits.empty()) {
    // Each row that a thread touches costs an index and an address. A line's worth of lanes along a
    // row is enough, so the other threads take other rows.
    unsigned unit = tile::elementBytes(dataOf(access).getType());
    BitList order(
        ArrayRef(own.bits).take_front(std::max(llvm::Log2_32(kLineBytes / unit), vectorBits)));
    llvm::append_range(order, bitsOf(indexedMask(pointerOf(access).getDefiningOp<tile::ViewOp>()) &
                                     ~maskOf(order)));
    return coalescedLayout(bits, order, vectorBits, context.threadShape());
  }
  if (own.bits.empty())
    return coalescedLayout(bits, likelyRun(pointerOf(access)), vectorBits, context.threadShape());
  if (!isTurnedInRegisters(access, context.target()))
    return coalescedLayout(bits, own.bits, vectorBits, context.threadShape());

  // A thread that holds neighbouring rows can exchange whole words with the transposed layout.
  ThreadShape threads = context.threadShape();
  unsigned registers = bits - std::min(bits, threads.laneBits + threads.waveBits);
  ArrayRef<int64_t> shape = tile::shapeOf(dataOf(access).getType());
  uint32_t columns = dimensionMask(shape, 1);
  uint32_t across = (columns >> own.bits[0] & 1) != 0 ? dimensionMask(shape, 0) : columns;
  BitList order(ArrayRef(own.bits).take_front(vectorBits));
  for (int32_t bit : bitsOf(across & ~maskOf(order)))
    if (order.size() < registers)
      order.push_back(bit);
  vectorBits = order.size();
  llvm::append_range(order, bitsOf(~across & ((1U << bits) - 1) & ~maskOf(order)));
  return coalescedLayout(bits, order, vectorBits, threads);
}

Layout Placement::fallback(Value value) const {
  return coalescedLayout(indexBits(value.getType()), {}, 2, context.threadShape());
}

void Placement::anchorTheRest() {
  struct Seed {
    Value value;
    Operation *access;
    std::tuple<unsigned, unsigned, unsigned> rank;
  };
  SmallVector<Seed> seeds;
  for (Operation *access : accesses) {
    unsigned loops = 0;
    for (Operation *op = access; op; op = op->getParentOp())
      loops += isa<LoopLikeOpInterface>(op) ? 1 : 0;
    Contiguity contiguity = Contiguity::of(access);
    seeds.push_back({dataOf(access),
                     access,
                     {indexBits(dataOf(access).getType()), contiguity.bits.empty() ? 1 : 2 + loops,
                      contiguity.vectorBits}});
  }
  for (Value value : placed)
    seeds.push_back({value, nullptr, {indexBits(value.getType()), 0, 0}});
  llvm::stable_sort(seeds, [](const Seed &a, const Seed &b) { return a.rank > b.rank; });
  for (const Seed &seed : seeds) {
    if (!seed.access)
      anchor(seed.value, fallback(seed.value));
    else if (!accessLayouts.contains(seed.access))
      decideAccess(seed.access, coalesced(seed.access));
    spread();
  }
}

Layout Placement::wanted(Value value) const {
  const Layout *layout = layoutOf(value);
  return layout ? *layout : fallback(value);
}

std::optional<Layout> Placement::operandLayout(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  Value value = operand.get();
  if (Value destination = destinations.lookup(&operand))
    return wanted(destination);
  if (pointerOf(op)) {
    bool isAddress = operand.getOperandNumber() == 0 || value == maskOf(op);
    return isAddress && isFree(value) ? std::nullopt : std::optional(accessLayouts.lookup(op));
  }
  if (auto view = dyn_cast<tile::ViewOp>(op))
    return isFree(value) ? std::nullopt
                         : std::optional(rowsOf(view, accessLayouts.lookup(*op->user_begin())));
  if (isa<tile::DotOp>(op) && operand.getOperandNumber() != 2)
    return std::nullopt;
  if (isa<tile::ReduceOp, tile::PrintOp, tile::AssertOp>(op))
    return wanted(op->getOperand(0));
  if (isa<tile::GatherOp>(op) && operand.getOperandNumber() == 0)
    return isFree(value) ? std::optional(fallback(value)) : std::nullopt;
  if (op->getNumResults() == 0)
    return wanted(op->getOperand(0));
  if (isFree(op->getResult(0)))
    return std::nullopt;
  Layout result = wanted(op->getResult(0));
  if (isa<tile::PermuteOp, tile::BroadcastOp, tile::JoinOp>(op))
    return sourceLayout(op, result);
  return isa<tile::SplitOp>(op) ? paired(result) : result;
}

Layout Placement::resultLayout(Value value) const {
  Operation *op = value.getDefiningOp();
  if (!op || isa<scf::SCFDialect>(op->getDialect()))
    return wanted(value);
  if (pointerOf(op))
    return accessLayouts.lookup(op);
  if (auto reduce = dyn_cast<tile::ReduceOp>(op))
    return without(wanted(reduce.getInputs()[0]), reducedMask(reduce));
  Layout layout = wanted(op->getResult(0));
  return isa<tile::JoinOp>(op) ? paired(without(layout, 1)) : layout;
}

void Placement::rewrite() {
  SmallVector<std::pair<OpOperand *, Layout>> needs;
  kernel.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (tile::isTile(operand.get()))
        if (std::optional<Layout> layout = operandLayout(operand))
          needs.emplace_back(&operand, *layout);
  });
  for (Value value : placed)
    value.setType(resultLayout(value).apply(value.getType()));
  for (auto &[operand, layout] : needs)
    operand->set(convert(operand->get(), layout, operand->getOwner()));
}

Value Placement::convert(Value value, const Layout &layout, Operation *user) {
  Type type = layout.apply(value.getType());
  if (type == value.getType())
    return value;
  OpBuilder builder(user);
  if (!wave::layoutAttrOf(value.getType()))
    return wave::ConvertOp::create(builder, user->getLoc(), type, value);
  Value &converted = conversions[{value, type}];
  if (!converted) {
    // Right after the definition it is outside as many loops as can be.
    builder.setInsertionPointAfterValue(value);
    converted = wave::ConvertOp::create(builder, value.getLoc(), type, value);
  }
  return converted;
}

} // namespace nereid
