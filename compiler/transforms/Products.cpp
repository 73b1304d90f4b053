#include "compiler/transforms/Products.h"

#include "compiler/analysis/Flow.h"
#include "compiler/analysis/Memory.h"
#include "compiler/layout/Chains.h"
#include "compiler/layout/Exchange.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/ScaledProducts.h"
#include "compiler/transforms/TensorProducts.h"

using namespace mlir;

namespace nereid {
namespace {

bool isFp8(Type type) { return isa<FloatType>(type) && type.getIntOrFloatBitWidth() == 8; }

/// The bits of the depth that a lane wants side by side, to read them with one instruction.
BitList depthRun(const Product &product, Role role, const Layout &result, unsigned unit) {
  BitList run = bitsOf(product.index(role, 0, 0, 0, (1U << product.k) - 1) &
                       product.operandLayout(role, result).registerMask());
  run.truncate(std::min<size_t>(run.size(), llvm::Log2_32(kVectorBytes / unit)));
  return run;
}

Value operandOf(tile::DotOp dot, Role role) { return dot->getOperand(static_cast<unsigned>(role)); }

unsigned packedBits(Value value, BitList depthBits, FreeTiles &free, unsigned height) {
  Operation *op = value.getDefiningOp();
  if (!op || free.contains(value) || height > 12)
    return 0;
  if (isa<tile::BroadcastOp, tile::JoinOp, tile::PermuteOp>(op)) {
    BitMap map = sourceBits(op);
    for (int32_t &bit : depthBits)
      bit = map[bit];
    size_t lacking = ArrayRef(depthBits).take_while([](int32_t bit) { return bit < 0; }).size();
    if (!isa<tile::PermuteOp>(op))
      return lacking < depthBits.size() ? lacking : 0;
  } else if (!op->hasTrait<OpTrait::Elementwise>() && !isa<tile::ReshapeOp>(op)) {
    return 0;
  }
  unsigned most = 0;
  for (Value operand : op->getOperands())
    most = std::max(most, packedBits(operand, depthBits, free, height + 1));
  return most;
}

/// How many low bits of the depth an operand's packed source lacks: 3 for eight weights a word.
unsigned packedDepthBits(tile::DotOp dot, Role role) {
  Product product = Product::of(dot);
  FreeTiles free;
  return packedBits(operandOf(dot, role),
                    bitsOf(product.index(role, 0, 0, 0, (1U << product.k) - 1)), free, 0);
}

/// Whether an operand's weights are packed across K, as AWQ's are. A lane of a matrix instruction
/// would then take one weight from each of many words.
bool isPackedAcross(tile::DotOp dot, Role role) {
  Product product = Product::of(dot);
  FreeTiles free;
  Value operand = operandOf(dot, role);
  return packedBits(operand, bitsOf(product.index(role, 0, ~0U, ~0U, 0)), free, 0) > 0 &&
         packedDepthBits(dot, role) == 0;
}

/// The operands of an asynchronous product must fill whole swizzled rows.
bool fitsWarpGroup(tile::DotOp dot, const Product &product, const CompileOptions &options) {
  const Target &target = *options.target;
  if (target.has(TensorMemory) ? tensorObstacle(dot, options) != nullptr
                               : !target.has(WarpGroups) || dot.isScaled())
    return false;
  auto isTaken = [&](Type type) {
    return isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type>(type) ||
           type.isInteger(8) || (type.isF32() && dot.getPrecision() == tile::Precision::Tf32);
  };
  unsigned groups = options.numWarps / WarpGroup::kWaves;
  unsigned rowGroups = (1U << product.m) / WarpGroup::kRows;
  // It rounds as one wave's instruction does only on 16-bit floats, and takes K in order.
  if (auto bits = dot->getAttrOfType<DenseI32ArrayAttr>(tile::kDepthBitsAttr);
      bits && (tile::elementBytes(dot.getLhs().getType()) != 2 ||
               bits.asArrayRef() != ArrayRef{0, 1, 2, 3}))
    return false;
  // A narrow product is bound by unpacking, which is quickest when the order of K is free.
  if ((1U << product.n) < WarpGroup::kRows && packedDepthBits(dot, Role::Lhs) > 0)
    return false;
  return groups > 0 && rowGroups > 0 && dot.getType().getRank() == 2 &&
         isTaken(getElementTypeOrSelf(dot.getLhs())) &&
         isTaken(getElementTypeOrSelf(dot.getRhs())) &&
         (1U << product.n) >= 16 * std::max(1U, groups / rowGroups) &&
         (tile::elementBytes(dot.getLhs().getType()) << (product.k - product.coarse(Role::Lhs))) >=
             WarpGroup::kDepthBytes;
}

SmallVector<const MatrixInstruction *> instructionsFor(tile::DotOp dot, const Target &target) {
  if (dot.isScaled())
    return scaledInstructionsFor(dot, target);
  return findMatrixInstructions(target, getElementTypeOrSelf(dot.getLhs()),
                                getElementTypeOrSelf(dot.getRhs()),
                                dot.getPrecision() == tile::Precision::Tf32);
}

/// The bits of the instruction's depth that lanes decide, the lowest first.
BitList laneDepthBits(const MatrixInstruction &instruction) {
  uint32_t mask = 0;
  for (MatrixBit bit : instruction.lhs.lanes)
    mask |= bit.axis == MatrixBit::K ? 1U << bit.index : 0;
  return bitsOf(mask);
}

/// Whether a dot's result is reduced along its rows, or is the left operand of another dot.
bool wantsWholeRows(tile::DotOp dot, DenseSet<Operation *> &fed) {
  bool wants = false;
  llvm::SetVector<Value> reached;
  reached.insert(dot);
  for (size_t next = 0; next < reached.size(); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      auto reduce = dyn_cast<tile::ReduceOp>(user);
      bool isLhs = isa<tile::DotOp>(user) && use.getOperandNumber() == 0;
      wants |= isLhs || (reduce && reduce.getAxis() + 1 == dot.getType().getRank());
      if (isLhs)
        fed.insert(user);
      if (user->hasTrait<OpTrait::IsTerminator>())
        reached.insert_range(llvm::make_filter_range(flowsFrom(use), llvm::IsaPred<OpResult>));
      else if (user->hasTrait<OpTrait::Elementwise>())
        reached.insert_range(user->getResults());
    }
  }
  return wants;
}

/// The tile that an operand only relabels, with the map from the operand's bits to its own.
std::pair<Value, BitMap> lookThroughRelabelling(Value value) {
  BitMap map = dropping(indexBits(value.getType()), 0);
  while (isa_and_nonnull<tile::PermuteOp, tile::ReshapeOp, arith::BitcastOp, wave::ConvertOp>(
      value.getDefiningOp())) {
    Operation *op = value.getDefiningOp();
    if (isa<wave::ConvertOp>(op) && !wave::layoutAttrOf(op->getOperand(0).getType()))
      break;
    BitMap step = sourceBits(op);
    for (int32_t &bit : map)
      bit = step[bit];
    value = op->getOperand(0);
  }
  return {value, map};
}

Type transposed(Type matrix) {
  auto type = cast<RankedTensorType>(matrix);
  return type.clone({type.getDimSize(1), type.getDimSize(0)});
}

bool isLoaded(Value operand) {
  return lookThroughRelabelling(operand).first.getDefiningOp<tile::LoadOp>();
}

bool isLoadedInLoop(Value operand) {
  auto load = lookThroughRelabelling(operand).first.getDefiningOp<tile::LoadOp>();
  return load && load->getParentOfType<LoopLikeOpInterface>();
}

/// Every wave that holds a copy of an operand computes it again. Two may convert or unpack it, but
/// anything more costs less if it is done once and shared.
bool mayComputeInPlace(tile::DotOp dot, Role role, const Layout &layout) {
  Value source = operandOf(dot, role);
  while (auto cast = source.getDefiningOp<tile::FpCastOp>())
    source = cast.getOperand();
  auto copyBits = llvm::count(layout.waves, 0U);
  return copyBits == 0 || (copyBits == 1 && (isLoaded(source) || packedDepthBits(dot, role) > 0));
}

/// Only accesses that stay whole in a buffer can be copied to it asynchronously.
void narrowToBuffer(tile::LoadOp load, wave::BufferType buffer) {
  Contiguity contiguity = Contiguity::of(load);
  unsigned whole = 0;
  while (whole < contiguity.vectorBits &&
         buffer.getOffsets()[contiguity.bits[whole]] == 1U << whole)
    ++whole;
  if (1U << whole >= sizeof(uint32_t)) {
    contiguity.vectorBits = whole;
    contiguity.record(load);
  }
}

/// A warp group's product has one accumulator, so each chain becomes a product of its own.
Value splitChains(wave::MmaOp op, const Target &target) {
  ImplicitLocOpBuilder builder(op.getLoc(), op.getContext());
  builder.setInsertionPointAfter(op);
  auto end = static_cast<int32_t>(op.getSteps() ? op.getSteps()->back()
                                                : Product::of(op, target).stepCount());
  SmallVector<Value> others;
  for (int32_t chain = 1; chain < chainsOf(op, target); ++chain) {
    Value zero =
        arith::ConstantOp::create(builder, builder.getZeroAttr(getElementTypeOrSelf(op.getType())));
    zero = splatAs(builder, zero, op.getType());
    auto copy = cast<wave::MmaOp>(builder.clone(*op));
    copy.getAccumulatorMutable().set(zero);
    copy.setSteps(ArrayRef{chain, end});
    others.push_back(copy);
  }
  Value total = op;
  for (Value other : others)
    total = arith::AddFOp::create(builder, total, other);
  return total;
}

} // namespace

bool fitsWarpGroup(tile::DotOp dot, const CompileOptions &options) {
  return fitsWarpGroup(dot, Product::of(dot), options);
}

bool feedsSingleWaves(const Target &target) {
  return target.has(BulkCopy) && !target.has(WarpGroups) && !target.has(TensorMemory);
}

void transposeShortProducts(tile::KernelOp kernel, KernelContext &context) {
  if (!context.target().has(MatrixLoad))
    return;
  for (tile::DotOp dot : collectOps<tile::DotOp>(kernel)) {
    ArrayRef<int64_t> shape = dot.getType().getShape();
    if (shape.size() != 2 || shape[0] >= WarpGroup::kRows || shape[1] < shape[0] ||
        !isLoaded(dot.getLhs()) || dot.isScaled())
      continue;
    bool gainsWarpGroup = context.target().has(EmulatedFp8) && context.options.reassociate &&
                          isFp8(getElementTypeOrSelf(dot.getLhs())) && isLoaded(dot.getRhs()) &&
                          isZeroFill(dot.getAccumulator()) &&
                          fitsWarpGroup(dot,
                                        Product::of(transposed(dot.getRhs().getType()),
                                                    transposed(dot.getLhs().getType())),
                                        context.options);
    if (!gainsWarpGroup && packedDepthBits(dot, Role::Rhs) == 0)
      continue;
    context.applied(dot, "the operands are swapped, so that the longer side gives the rows");
    OpBuilder builder(dot);
    auto transpose = [&](Value value) -> Value {
      return tile::PermuteOp::create(builder, dot.getLoc(), transposed(value.getType()), value,
                                     ArrayRef{1, 0});
    };
    Value lhs = transpose(dot.getRhs()), rhs = transpose(dot.getLhs());
    Value accumulator = transpose(dot.getAccumulator());
    auto swapped =
        tile::DotOp::create(builder, dot.getLoc(), accumulator.getType(), lhs, rhs, accumulator,
                            ValueRange(), dot.getPrecision(), dot.getDepthAttr(), nullptr);
    swapped->setDiscardableAttrs(dot->getDiscardableAttrDictionary());
    dot.replaceAllUsesWith(transpose(swapped));
    dot.erase();
  }
}

void widenForeignOperands(tile::KernelOp kernel, KernelContext &context) {
  kernel.walk([&](tile::DotOp dot) {
    // The number of waves may have changed since `decode-scales`.
    if (dot.isScaled() && !hasScaledInstruction(dot, context))
      decodeScales(dot, context.target());
    Product product = Product::of(dot);
    if (!isFp8(getElementTypeOrSelf(dot.getLhs())) || dot.isScaled() ||
        fitsWarpGroup(dot, context.options))
      return;
    if (llvm::any_of(instructionsFor(dot, context.target()), [&](const MatrixInstruction *row) {
          return laneDepthBits(*row).size() <= product.k;
        }))
      return;
    OpBuilder builder(dot);
    // The smallest values of e5m2 are subnormal in fp16, and none is in bfloat16.
    bool flushes = context.target().has(FlushingProducts);
    Type wide = flushes ? builder.getBF16Type() : builder.getF16Type();
    for (OpOperand &operand : dot->getOpOperands().take_front(2))
      operand.set(tile::FpCastOp::create(
          builder, dot.getLoc(), tile::withElement(operand.get().getType(), wide), operand.get()));
    context.missed(dot, "the chip cannot multiply this fp8 encoding; operands are widened to " +
                            Twine(flushes ? "bfloat16" : "fp16"));
  });
}

ProductLowering::ProductLowering(tile::KernelOp kernel, KernelContext &context,
                                 Placement &placement)
    : context(context), placement(placement) {
  DenseSet<Operation *> byRows;
  SmallVector<tile::DotOp> dots = collectOps<tile::DotOp>(kernel);
  for (tile::DotOp dot : dots)
    if (wantsWholeRows(dot, byRows) || packedDepthBits(dot, Role::Lhs) > 0)
      byRows.insert(dot);

  ThreadShape threads = context.threadShape();
  for (tile::DotOp dot : dots) {
    Choice choice{dot, Product::of(dot)};
    Product &product = choice.product;
    choice.isWarpGroup = fitsWarpGroup(dot, context.options);
    bool wholeRows = choice.isWarpGroup || byRows.contains(dot);
    // The first instruction that keeps every wave busy, or else the one that wastes least.
    auto waste = [&](const MatrixInstruction *row) {
      auto excess = [](unsigned need, unsigned have) { return need - std::min(need, have); };
      unsigned m = llvm::Log2_32(row->m), n = llvm::Log2_32(row->n);
      unsigned tiles =
          product.batch + excess(product.m, m) + (wholeRows ? 0 : excess(product.n, n));
      return excess(m, product.m) + excess(n, product.n) +
             excess(llvm::Log2_32(row->k), product.k) + excess(threads.waveBits, tiles);
    };
    auto named = dot->getAttrOfType<StringAttr>(tile::kInstructionAttr);
    for (const MatrixInstruction *row : instructionsFor(dot, context.target()))
      if (laneDepthBits(*row).size() <= product.k && (!named || named == row->name) &&
          (!product.instruction || waste(row) < waste(product.instruction)))
        product.instruction = row;
    if (choice.isWarpGroup)
      product.instruction = &warpGroupInstruction(tile::elementBytes(dot.getLhs().getType()));
    choice.result = sumsInTensorMemory(choice)
                        ? sumLayout(product, threads)
                        : product.resultLayout(threads, wholeRows && product.instruction);
    choices.push_back(choice);
  }
}

bool ProductLowering::sumsInTensorMemory(const Choice &choice) const {
  return choice.isWarpGroup && context.target().has(TensorMemory);
}

bool ProductLowering::mustBeShared(const Choice &choice, Role role) const {
  if (role == Role::Rhs)
    return choice.isWarpGroup;
  return sumsInTensorMemory(choice) && !mayHoldInTensorMemory(choice.dot, context.target());
}

std::optional<Layout> ProductLowering::scaleLayout(const Choice &choice, Role role) const {
  if (!choice.isWarpGroup)
    return choice.product.operandLayout(role, choice.result);
  ScaleCells cells(choice.product, role);
  if (cells.isDense() && isLoaded(choice.dot->getOperand(static_cast<unsigned>(role))))
    return std::nullopt;
  return cells.layout(context.threadShape());
}

/// The order of a sum is free, so lanes can take whichever bits of the depth suit the operands:
/// those that the left one's lanes already hold, or those above a run that one access can move.
void ProductLowering::chooseDepthBits(Choice &choice) {
  Product &product = choice.product;
  if (!product.instruction)
    return;
  const MatrixInstruction &instruction = *product.instruction;
  if (auto bits = choice.dot->getAttrOfType<DenseI32ArrayAttr>(tile::kDepthBitsAttr)) {
    product.depthBits = BitList(bits.asArrayRef());
    return;
  }
  if (choice.dot.isScaled()) {
    unsigned packing = std::min(product.coarse(Role::Lhs), product.coarse(Role::Rhs));
    product.depthBits =
        choice.isWarpGroup ? bitsOf((instruction.k << packing) - 1) : scaledDepthBits(product);
    return;
  }
  BitList lanes = laneDepthBits(instruction);
  product.depthBits.assign(llvm::Log2_32(instruction.k), -1);

  unsigned run = 0;
  if (!choice.isWarpGroup && !context.target().has(MatrixLoad))
    run = llvm::Log2_32(kVectorBytes / tile::elementBytes(choice.dot.getLhs().getType()));
  uint32_t depth = (1U << product.k) - 1;
  for (Role role : {Role::Lhs, Role::Rhs})
    if (!choice.isWarpGroup)
      run = std::max(run, packedDepthBits(choice.dot, role));
  unsigned first = std::min<unsigned>(std::max<unsigned>(run, lanes.empty() ? 0 : lanes[0]),
                                      product.k - lanes.size());
  for (int32_t bit : lanes)
    product.depthBits[bit] = static_cast<int32_t>(first++);

  const Layout *held = placement.layoutOf(choice.dot.getLhs());
  if (held && !choice.isWarpGroup && !isLoaded(choice.dot.getLhs())) {
    BitList inherited = product.depthBits;
    bool matches = true;
    for (auto [bit, entry] : llvm::zip(instruction.lhs.lanes, held->lanes)) {
      if (bit.axis != MatrixBit::K)
        continue;
      matches &= (entry & depth) != 0;
      inherited[bit.index] = llvm::countr_zero(entry);
    }
    if (matches)
      product.depthBits = inherited;
  }
  uint32_t unused = depth & ~maskOf(product.depthBits);
  for (int32_t &bit : product.depthBits) {
    if (bit < 0 && unused != 0) {
      bit = llvm::countr_zero(unused);
      unused &= unused - 1;
    }
  }
}

/// Without a transposing read, a narrow operand whose memory runs across the depth would leave
/// shared memory one element at a time. Instead each thread loads a small block, and turns it over
/// in its registers as it writes.
void ProductLowering::turnWhileStaging(const Choice &choice, Role role) {
  Value operand = operandOf(choice.dot, role);
  auto [source, toSource] = lookThroughRelabelling(operand);
  auto load = source.getDefiningOp<tile::LoadOp>();
  unsigned unit = tile::elementBytes(operand.getType());
  if (!load || !load->hasOneUse() || !operand.hasOneUse() || !choice.product.instruction ||
      unit >= sizeof(uint32_t) || (context.target().features & kReadForms) != 0)
    return;
  BitList run = depthRun(choice.product, role, choice.result, unit);
  for (int32_t &bit : run)
    bit = toSource[bit];
  Contiguity memory = Contiguity::of(load);
  ThreadShape threads = context.threadShape();
  int bits = static_cast<int>(indexBits(source.getType()));
  int registers = bits - static_cast<int>(threads.laneBits + threads.waveBits);
  int word = static_cast<int>(llvm::Log2_32(sizeof(uint32_t) / unit));
  if (memory.bits.empty() || llvm::is_contained(run, memory.bits[0]) || run.size() < word ||
      registers < 2 * word)
    return;

  int deep = std::clamp<int>(registers - static_cast<int>(memory.vectorBits), word,
                             static_cast<int>(run.size()));
  int wide = std::min(static_cast<int>(memory.vectorBits), registers - deep);
  // Eight lanes along memory fill a line; the rest of the run then completes each bank's chunk.
  BitList order;
  auto add = [&](ArrayRef<int32_t> more) {
    for (int32_t bit : more)
      if (!llvm::is_contained(order, bit))
        order.push_back(bit);
  };
  add(ArrayRef(memory.bits).take_front(wide));
  add(ArrayRef(run).take_front(deep));
  add(ArrayRef(memory.bits).take_front(wide + 3));
  add(run);
  add(memory.bits);
  if (placement.anchorAccess(load, coalescedLayout(bits, order, wide + deep, threads)))
    turned.insert(load);
}

void ProductLowering::anchor() {
  for (const Choice &choice : choices)
    placement.anchor(choice.dot->getResult(0), choice.result);
  placement.spread();
  for (Choice &choice : choices) {
    chooseDepthBits(choice);
    for (Role role : {Role::Lhs, Role::Rhs}) {
      Value operand = operandOf(choice.dot, role);
      Layout layout = choice.product.operandLayout(role, choice.result);
      if (choice.product.instruction && !mustBeShared(choice, role) && !isLoaded(operand) &&
          mayComputeInPlace(choice.dot, role, layout) && !isPackedAcross(choice.dot, role))
        placement.anchor(operand, layout);
      turnWhileStaging(choice, role);
    }
    for (auto [role, scale] : llvm::zip(kScaleRoles, choice.dot.getScales()))
      if (std::optional<Layout> layout = scaleLayout(choice, role))
        placement.anchor(scale, *layout);
    placement.spread();
  }
}

/// `run` has the operand's bits that are to stay neighbours.
SharedOffsets ProductLowering::offsetsFor(const Choice &choice, Role role, BitList run,
                                          const Layout &writer) const {
  const Product &product = choice.product;
  const Target &target = context.target();
  if (llvm::is_contained(kScaleRoles, role))
    return ScaleCells(product, role).offsets();
  Value operand = operandOf(choice.dot, role);
  unsigned unit = tile::elementBytes(operand.getType());
  uint32_t depth = product.index(role, 0, 0, 0, (1U << product.k) - 1);
  uint32_t other = ((1U << writer.bits) - 1) & ~depth;
  bool runsAcross = !run.empty() && (depth >> run[0] & 1) == 0;
  auto fillsRow = [&](uint32_t mask) {
    return (unit << llvm::popcount(mask)) >= WarpGroup::kDepthBytes;
  };
  auto panels = [&](bool isAcross) {
    return isAcross ? panelOffsets(other, depth, unit) : panelOffsets(depth, other, unit);
  };
  if (choice.isWarpGroup && isSpreadOut(product, role))
    return spreadOffsets(depth, other);
  if (choice.isWarpGroup) {
    bool mayTranspose = unit == 2 || (unit == 1 && sumsInTensorMemory(choice) &&
                                      product.coarse(role) == 0 && fillsRow(other));
    return panels(runsAcross && mayTranspose);
  }

  Layout reader = product.operandLayout(role, choice.result);
  run.truncate(std::min<size_t>(run.size(), llvm::Log2_32(kVectorBytes / unit)));
  SharedOffsets own = swizzledOffsets(target, unit, run, writer, reader, product.slotBits(role));
  if (!feedsSingleWaves(target) || !isLoadedInLoop(operand) || product.batch > 0 ||
      !fillsRow(runsAcross ? other : depth))
    return own;
  // The copy engine knows only panels. They are taken if they can be read as quickly.
  auto cyclesOf = [&](ArrayRef<uint32_t> offsets) {
    SharedAccess access = planSharedAccess(reader, offsets, unit, target.features & kReadForms,
                                           product.slotBits(role));
    return (reader.registers() >> access.bits.size()) *
           bankConflicts(target, access, offsets, unit, /*writes=*/false);
  };
  return cyclesOf(panels(runsAcross)) <= cyclesOf(own) ? panels(runsAcross) : own;
}

/// Writes the tile behind an operand to shared memory, once for all dots that can share the copy.
Value ProductLowering::stage(const Choice &choice, Role role, Value operand) {
  auto [source, toSource] = lookThroughRelabelling(operand);
  auto type = cast<RankedTensorType>(operand.getType()).dropEncoding();
  unsigned unit = tile::elementBytes(type);
  Layout held = Layout::of(source.getType());
  BitMap toOperand = invert(toSource, held.bits);

  // The bits that are neighbours in global memory or in registers stay neighbours.
  auto load = source.getDefiningOp<tile::LoadOp>();
  BitList run = load ? Contiguity::of(load).bits : BitList();
  for (int32_t &bit : run)
    bit = toOperand[bit];
  if (turned.contains(source.getDefiningOp()))
    run = depthRun(choice.product, role, choice.result, unit);
  // A panel's swizzle is fixed, so its rows must run the way that the writer's lanes do.
  if (run.empty() && choice.isWarpGroup)
    run = bitsOf(mapIndex(toOperand, held.lanes[0]));
  if (run.empty())
    run = bitsOf(held.bits > 0 ? dimensionMask(type.getShape(), type.getRank() - 1) : 0);

  SharedOffsets offsets = offsetsFor(choice, role, run, held.map(toOperand, held.bits));
  auto relabel = [](ArrayRef<uint32_t> from, const BitMap &map) {
    return llvm::map_to_vector<16>(map, [&](int32_t bit) { return from[bit]; });
  };
  auto stored = wave::BufferType::inShared(source.getType(), relabel(offsets, toOperand));
  if (load && choice.isWarpGroup && scaleColumnsOf(choice.product) > 0)
    narrowToBuffer(load, stored);

  SmallVector<Value, 1> &copies = staged[source];
  Value *found = llvm::find_if(copies, [&](Value copy) {
    return copy.getType() == stored || (load && !choice.isWarpGroup);
  });
  OpBuilder builder(operand.getContext());
  if (found == copies.end()) {
    builder.setInsertionPointAfterValue(source);
    found = &copies.emplace_back(wave::AllocOp::create(builder, source.getLoc(), stored, 1));
    wave::WriteOp::create(builder, source.getLoc(), source, *found);
  }
  auto viewed = wave::BufferType::inShared(
      type, relabel(cast<wave::BufferType>(found->getType()).getOffsets(), toSource));
  if (viewed == found->getType())
    return *found;
  builder.setInsertionPointAfterValue(*found);
  return wave::ReinterpretOp::create(builder, operand.getLoc(), viewed, *found);
}

Value ProductLowering::route(Choice &choice, Role role) {
  Value operand = operandOf(choice.dot, role);
  Layout layout = choice.product.operandLayout(role, choice.result);
  bool isShared = mustBeShared(choice, role);
  if (!wave::layoutAttrOf(operand.getType())) {
    if (!isShared)
      return placement.convert(operand, layout, choice.dot);
    operand = placement.convert(operand, coalescedLayout(layout.bits, {}, 3, context.threadShape()),
                                choice.dot);
  }
  unsigned unit = tile::elementBytes(operand.getType());
  if (!isShared && !isLoaded(operand) &&
      !Exchange::plan(Layout::of(operand.getType()), layout, unit).throughShared)
    return placement.convert(operand, layout, choice.dot);

  return stage(choice, role, operand);
}

Value ProductLowering::routeScale(const Choice &choice, Role role, Value scale) {
  std::optional<Layout> layout = scaleLayout(choice, role);
  return layout ? placement.convert(scale, *layout, choice.dot) : stage(choice, role, scale);
}

void ProductLowering::lower() {
  SmallVector<std::pair<Value, Value>> replacements;
  for (Choice &choice : choices) {
    tile::DotOp dot = choice.dot;
    Value lhs = route(choice, Role::Lhs), rhs = route(choice, Role::Rhs);
    SmallVector<Value, 2> scales;
    for (auto [role, scale] : llvm::zip(kScaleRoles, dot.getScales()))
      scales.push_back(routeScale(choice, role, scale));
    const MatrixInstruction *instruction = choice.product.instruction;
    OpBuilder builder(dot);
    DenseI32ArrayAttr steps;
    if (std::optional<uint32_t> depth = dot.getDepth()) {
      int32_t count = 1, all = static_cast<int32_t>(choice.product.stepCount());
      while (count < all && depositBits(count, choice.product.stepMask()) < *depth)
        ++count;
      steps = builder.getDenseI32ArrayAttr({0, count});
    }
    replacements.emplace_back(
        dot,
        wave::MmaOp::create(
            builder, dot.getLoc(), dot.getType(), lhs, rhs, dot.getAccumulator(), scales,
            instruction && !choice.isWarpGroup ? builder.getStringAttr(instruction->name) : nullptr,
            choice.isWarpGroup, choice.product.depthBits, steps, dot.getColumnsAttr()));
    NamedAttrList marks = dot->getDiscardableAttrDictionary();
    marks.erase(tile::kInstructionAttr);
    marks.erase(tile::kDepthBitsAttr);
    replacements.back().second.getDefiningOp()->setDiscardableAttrs(marks);
    if (choice.isWarpGroup)
      replacements.back().second =
          splitChains(replacements.back().second.getDefiningOp<wave::MmaOp>(), context.target());
    if (context.target().has(TensorMemory) && !choice.isWarpGroup) {
      const char *obstacle = tensorObstacle(dot, context.options);
      context.missed(dot, Twine("not summed in tensor memory: ") +
                              (obstacle ? obstacle : "no instruction has these types and sides"));
    }
    if (instruction)
      context.applied(dot, "matrix instruction " +
                               (sumsInTensorMemory(choice) ? "tcgen05.mma" : instruction->name));
    else
      context.missed(dot, "no matrix instruction for this type and shape; scalar multiply-adds");
  }
  for (auto [from, to] : replacements)
    from.replaceAllUsesWith(to);
}

} // namespace nereid
