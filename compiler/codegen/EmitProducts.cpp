// Matrix products: by scalar multiply-adds, by one wave's instruction, or by `wgmma`.
#include "compiler/analysis/Memory.h"
#include "compiler/codegen/SharedTile.h"
#include "compiler/codegen/amd/AmdIsa.h"
#include "compiler/codegen/nvidia/NvidiaIsa.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/layout/Product.h"

namespace nereid::codegen {
namespace {

/// An operand, whether it is in registers or is read from shared memory as it is needed.
class Operand {
public:
  Operand(Emitter &emitter, const Product &product, Role role, mlir::Value value,
          const Layout &result)
      : product(product), role(role), slots(product.slotBits(role)),
        zero(llvm::Constant::getNullValue(
            registerType(wave::tileOf(value.getType()), emitter.builder.getContext()))) {
    Layout layout = product.operandLayout(role, result);
    registers = layout.registerMask();
    if (tile::isTile(value))
      held = emitter.get(value);
    else
      shared.emplace(emitter, value, layout).allowMatrices(kReadForms, slots);
    if (const MatrixInstruction *instruction = product.instruction)
      for (auto [i, bit] :
           llvm::enumerate((role == Role::Lhs ? instruction->lhs : instruction->rhs).slots))
        padding |= bit.axis == MatrixBit::K && slots[i] < 0 ? 1U << i : 0;
  }

  /// What one instruction takes, for the part of the result at an index and a depth.
  Scalars fragment(uint32_t resultIndex, uint32_t depth) {
    uint32_t first = product.operandIndex(role, resultIndex, depth);
    Scalars elements;
    for (unsigned slot = 0; slot < 1U << slots.size(); ++slot) {
      uint32_t index = first | spreadBits(slot, slots);
      elements.push_back((slot & padding) != 0 ? zero
                         : shared              ? shared->element(index)
                                               : held[extractBits(index, registers)]);
    }
    return elements;
  }

  /// The first index of each instruction that reads a part of that fragment.
  llvm::SmallVector<uint32_t, 4> readsOf(uint32_t resultIndex, uint32_t depth) const {
    llvm::SmallVector<uint32_t, 4> reads;
    uint32_t parts = shared ? maskOf(slots) & ~shared->accessMask() : 0;
    for (unsigned part = 0; shared && part < 1U << llvm::popcount(parts); ++part)
      reads.push_back((product.operandIndex(role, resultIndex, depth) & ~shared->accessMask()) |
                      depositBits(part, parts));
    return reads;
  }
  SharedTile &memory() { return *shared; }

private:
  const Product &product;
  Role role;
  BitList slots;
  llvm::Value *zero;
  uint32_t registers = 0;
  uint32_t padding = 0;
  Scalars held;
  std::optional<SharedTile> shared;
};

/// Calls `multiply` for each depth and each part of the result that one instruction covers. `slots`
/// are the result's bits within a part.
void forEachInstruction(const Product &product, const Layout &layout, const BitList &slots,
                        Scalars &result,
                        llvm::function_ref<Scalars(uint32_t, uint32_t, const Scalars &)> multiply) {
  uint32_t registers = layout.registerMask();
  uint32_t parts = registers & ~maskOf(slots);
  uint32_t depths = ((1U << product.k) - 1) & ~maskOf(product.depthBits);
  for (unsigned step = 0; step < 1U << llvm::popcount(depths); ++step) {
    for (unsigned part = 0; part < 1U << llvm::popcount(parts); ++part) {
      uint32_t first = depositBits(part, parts);
      auto at = [&](unsigned slot) -> llvm::Value *& {
        return result[extractBits(first | spreadBits(slot, slots), registers)];
      };
      Scalars accumulator;
      for (unsigned slot = 0; slot < 1U << slots.size(); ++slot)
        accumulator.push_back(at(slot));
      // Slots that a small tile lacks repeat others, so it does not matter which is kept.
      for (auto [slot, element] :
           llvm::enumerate(multiply(first, depositBits(step, depths), accumulator)))
        at(slot) = element;
    }
  }
}

/// AMD's scheduler saves registers by reading each operand just before its use, which exposes the
/// latency of LDS. This reads them in batches, each while the one before is being multiplied.
class ReadAhead {
public:
  explicit ReadAhead(Emitter &emitter) : emitter(emitter) {}

  /// Notes what the next instruction reads.
  void plan(std::array<Operand *, 2> operands, uint32_t resultIndex, uint32_t depth) {
    llvm::SmallVector<Read> fresh;
    for (Operand *operand : operands)
      for (uint32_t index : operand->readsOf(resultIndex, depth))
        if (seen.insert({&operand->memory(), index}).second)
          fresh.emplace_back(&operand->memory(), index);
    if (batches.empty() || (!fresh.empty() && bytes >= batchBytes())) {
      batches.push_back({planned, {}});
      bytes = 0;
    }
    for (Read read : fresh)
      bytes += read.first->accessBytes();
    llvm::append_range(batches.back().reads, fresh);
    ++planned;
  }

  /// Called before each instruction, once all are planned.
  void advance() {
    if (seen.empty() || current == batches.size() || batches[current].start != emitted++)
      return;
    if (current == 0)
      issue(batches[0]);
    emitter.amd().holdOrder();
    if (++current < batches.size()) {
      issue(batches[current]);
      emitter.amd().holdOrder();
    }
  }

private:
  /// For each lane. Two batches are in registers at once, and RDNA3 has few to spare, because both
  /// halves of a wave hold every operand.
  unsigned batchBytes() const { return emitter.target.matrix == MatrixFamily::Rdna3 ? 32 : 64; }

  using Read = std::pair<SharedTile *, uint32_t>;
  struct Batch {
    unsigned start; ///< The number of its first instruction.
    llvm::SmallVector<Read> reads;
  };

  /// Reads return in order, so with the first that is needed last, one wait serves a batch.
  void issue(const Batch &batch) {
    for (auto [tile, index] : llvm::reverse(batch.reads))
      tile->element(index);
  }

  Emitter &emitter;
  llvm::DenseSet<Read> seen;
  llvm::SmallVector<Batch, 0> batches;
  unsigned bytes = 0, planned = 0, emitted = 0, current = 0;
};

llvm::Value *multiplyAdd(Builder &builder, llvm::Value *lhs, llvm::Value *rhs, llvm::Value *sum) {
  llvm::Type *type = sum->getType();
  if (type->isIntegerTy())
    return builder.CreateAdd(
        builder.CreateMul(builder.CreateSExt(lhs, type), builder.CreateSExt(rhs, type)), sum);
  return builder.CreateFMA(builder.CreateFPExt(lhs, type), builder.CreateFPExt(rhs, type), sum);
}

/// The descriptors of one `wgmma` operand in swizzled panels; PTX ISA, "Matrix Descriptor Format".
class Descriptors {
public:
  Descriptors(Emitter &emitter, const Product &product, Role role, mlir::Value buffer,
              const Layout &result)
      : builder(emitter.builder), product(product), role(role) {
    auto type = llvm::cast<wave::SharedType>(buffer.getType());
    // The hardware swizzles the address itself.
    for (uint32_t offset : type.getOffsets())
      offsets.push_back(llvm::bit_floor(offset) * tile::elementBytes(type.getTile()));
    uint32_t nextDepth = offsetOf(offsets, product.index(role, 0, 0, 0, 1));
    uint32_t nextAcross = offsetOf(offsets, product.index(role, 0, 1, 1, 0));
    isTransposed = nextAcross < nextDepth;
    uint64_t rowBytes = std::max(nextDepth, nextAcross);
    uint32_t perRow = rowBytes / nextAcross;
    uint64_t panelBytes =
        isTransposed ? offsetOf(offsets, product.index(role, 0, perRow, perRow, 0)) : 0;
    uint64_t swizzle = llvm::Log2_32(2 * kPanelBytes / rowBytes);

    llvm::SmallVector<uint32_t> groups(result.lanes.size() + llvm::Log2_32(GroupShape::kWaves));
    for (uint32_t entry : llvm::drop_begin(result.waves, llvm::Log2_32(GroupShape::kWaves)))
      groups.push_back(offsetOf(offsets, product.operandIndex(role, entry, 0)));
    llvm::Value *address =
        builder.CreateAdd(builder.CreatePtrToInt(emitter.scalar(buffer), builder.getInt32Ty()),
                          emitter.combineThreadBits(groups, emitter.firstThreadOfWave()));
    low =
        builder.CreateAdd(builder.CreateLShr(address, 4), builder.getInt32(panelBytes >> 4 << 16));
    high = swizzle << 62 | (8 * rowBytes) >> 4 << 32;
  }

  llvm::Value *at(uint32_t resultIndex, uint32_t depth) {
    uint32_t bytes = offsetOf(offsets, product.operandIndex(role, resultIndex, depth));
    return builder.CreateOr(builder.CreateZExt(builder.CreateAdd(low, builder.getInt32(bytes >> 4)),
                                               builder.getInt64Ty()),
                            high);
  }

  bool isTransposed = false;

private:
  Builder &builder;
  const Product &product;
  Role role;
  SharedOffsets offsets;
  llvm::Value *low = nullptr;
  uint64_t high = 0;
};

void emitGroupProduct(Emitter &emitter, wave::MmaOp op, const Product &product, Scalars &result) {
  Builder &builder = emitter.builder;
  NvidiaIsa &isa = emitter.nvidia();
  Layout layout = Layout::of(op.getType());
  BitList slots = product.slotBits(Role::Result);
  unsigned columns = product.instruction->n;
  // ptxas refuses an instruction whose operands do not fit the registers of the launch.
  const Target &target = emitter.target;
  unsigned registers = emitter.context.resources.launchRegisters;
  if (registers == 0)
    registers = target.registersPerUnit / emitter.context.threads();
  auto canDouble = [&] {
    return columns < std::min(1U << product.n, GroupShape::kMaxColumns) &&
           (columns & layout.registerMask()) != 0 &&
           (2U << slots.size()) + GroupShape::kSpareRegisters <= registers;
  };
  for (; canDouble(); columns *= 2)
    slots.push_back(llvm::countr_zero(columns));

  Descriptors rhs(emitter, product, Role::Rhs, op.getRhs(), layout);
  std::optional<Descriptors> lhs;
  llvm::DenseMap<uint32_t, Scalars> words;
  if (tile::isTile(op.getLhs())) {
    Operand held(emitter, product, Role::Lhs, op.getLhs(), layout);
    forEachInstruction(product, layout, slots, result,
                       [&](uint32_t index, uint32_t depth, const Scalars &same) {
                         Scalars &packed = words[product.operandIndex(Role::Lhs, index, depth)];
                         if (packed.empty())
                           packed = packWords(builder, held.fragment(index, depth));
                         return same;
                       });
  } else {
    lhs.emplace(emitter, product, Role::Lhs, op.getLhs(), layout);
  }

  bool startsFromZero = isZeroFill(op.getAccumulator());
  uint32_t lastDepth = ((1U << product.k) - 1) & ~maskOf(product.depthBits);
  llvm::DenseMap<uint32_t, llvm::SmallVector<GroupMultiply, 0>> chains;
  isa.fenceGroup();
  forEachInstruction(
      product, layout, slots, result,
      [&](uint32_t index, uint32_t depth, const Scalars &accumulator) {
        GroupMultiply multiply{wave::tileOf(op.getLhs().getType()).getElementType(),
                               wave::tileOf(op.getRhs().getType()).getElementType(), columns};
        multiply.lhsDescriptor = lhs ? lhs->at(index, depth) : nullptr;
        multiply.lhsWords = words.lookup(product.operandIndex(Role::Lhs, index, depth));
        multiply.lhsTransposed = lhs && lhs->isTransposed;
        multiply.rhsDescriptor = rhs.at(index, depth);
        multiply.rhsTransposed = rhs.isTransposed;
        multiply.accumulates = builder.getInt1(!startsFromZero || depth != 0);
        chains[index].push_back(multiply);
        return depth == lastDepth ? isa.multiplyGroup(chains[index], accumulator) : accumulator;
      });
  isa.commitGroup();
}

} // namespace

void emitOp(Emitter &emitter, wave::MmaOp op) {
  Product product = Product::of(op, emitter.target);
  Scalars result = emitter.get(op.getAccumulator());
  if (op.isAsync()) {
    emitGroupProduct(emitter, op, product, result);
    emitter.set(op, result);
    return;
  }
  Layout layout = Layout::of(op.getType());
  Operand lhs(emitter, product, Role::Lhs, op.getLhs(), layout);
  Operand rhs(emitter, product, Role::Rhs, op.getRhs(), layout);
  ReadAhead ahead(emitter);
  if (product.instruction && !emitter.target.isNvidia())
    forEachInstruction(product, layout, product.slotBits(Role::Result), result,
                       [&](uint32_t index, uint32_t depth, const Scalars &same) {
                         ahead.plan({&lhs, &rhs}, index, depth);
                         return same;
                       });
  forEachInstruction(
      product, layout, product.slotBits(Role::Result), result,
      [&](uint32_t index, uint32_t depth, const Scalars &accumulator) {
        ahead.advance();
        Scalars left = lhs.fragment(index, depth), right = rhs.fragment(index, depth);
        if (product.instruction)
          return emitter.isa->multiply(*product.instruction, left, right, accumulator);
        return Scalars{multiplyAdd(emitter.builder, left[0], right[0], accumulator[0])};
      });
  emitter.set(op, result);
}

/// Stores the words if a pointer argument is 1, which no compiler can rule out and no launch does.
void emitOp(Emitter &emitter, wave::KeepOp op) {
  Builder &builder = emitter.builder;
  auto arguments = emitter.kernel.getBody()->getArguments();
  auto *pointer = llvm::find_if(
      arguments, [](mlir::Value value) { return llvm::isa<tile::PointerType>(value.getType()); });
  if (pointer == arguments.end())
    return;
  GlobalAddress address{emitter.scalar(*pointer)};
  address.isVolatile = true;
  address.predicate = builder.CreateICmpEQ(
      builder.CreatePtrToInt(address.base, builder.getInt64Ty()), builder.getInt64(1));
  Scalars words = packWords(builder, emitter.get(op.getValue()));
  llvm::Type *type = carrierType(kVectorBytes, builder.getContext());
  constexpr unsigned kWords = kVectorBytes / sizeof(uint32_t);
  for (size_t first = 0; first < words.size(); first += kWords)
    emitter.isa->store(pack(builder, llvm::ArrayRef(words).slice(first, kWords), type), address);
}

void emitOp(Emitter &emitter, wave::AwaitOp op) {
  Scalars all;
  for (mlir::Value value : op.getValues())
    llvm::append_range(all, emitter.get(value));
  all = emitter.nvidia().waitGroup(op.getPending(), all);
  llvm::ArrayRef<llvm::Value *> rest = all;
  for (mlir::Value output : op.getOutputs()) {
    unsigned count = Layout::of(output.getType()).registers();
    emitter.set(output, Scalars(rest.take_front(count)));
    rest = rest.drop_front(count);
  }
}

} // namespace nereid::codegen
