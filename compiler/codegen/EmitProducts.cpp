// Matrix products, and the waits for asynchronous work.
#include "compiler/analysis/Flow.h"
#include "compiler/codegen/Fragments.h"
#include "compiler/codegen/scalar/Packing.h"
#include "compiler/layout/Chains.h"

namespace nereid::codegen {
namespace {

/// A back end may save registers by reading each operand just before its use, which exposes the
/// latency of shared memory. This reads them in batches, each while the one before is being
/// multiplied.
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
    if (batches.empty() || (!fresh.empty() && bytes >= emitter.isa->readAheadBytes())) {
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
    emitter.isa->holdOrder(/*everything=*/false);
    if (++current < batches.size()) {
      issue(batches[current]);
      emitter.isa->holdOrder(/*everything=*/false);
    }
  }

private:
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

/// Those that a token's product writes. Columns that are only padding need none.
llvm::SmallVector<unsigned> writtenRegisters(mlir::Value token) {
  mlir::RankedTensorType tile = wave::tileOf(token.getType());
  auto product = token.getDefiningOp<wave::MmaOp>();
  for (mlir::OpOperand *from : flowsInto(token))
    product = product ? product : from->get().getDefiningOp<wave::MmaOp>();
  uint32_t width = tile.getShape().back();
  uint32_t columns =
      llvm::alignTo(product ? product.getColumns().value_or(width) : width, WarpGroup::kColumnStep);
  Layout layout = Layout::of(tile);
  uint32_t registers = layout.registerMask();
  return llvm::filter_to_vector(llvm::seq(layout.registers()), [&](unsigned number) {
    return depositBits(number, registers) % width < columns;
  });
}

} // namespace

void emitOp(Emitter &emitter, wave::MmaOp op) {
  Scalars sum = emitter.get(op.getAccumulator());
  if (op.getWarpGroup()) {
    emitter.isa->warpGroups().startProduct(emitter, op, sum);
    emitter.set(op, sum);
    return;
  }
  Product product = Product::of(op, emitter.target);
  Layout layout = Layout::of(op.getType());
  Operand lhs(emitter, product, Role::Lhs, op.getLhs(), layout);
  Operand rhs(emitter, product, Role::Rhs, op.getRhs(), layout);
  llvm::SmallVector<Operand, 0> scales;
  for (auto [role, scale] : llvm::zip(kScaleRoles, op.getScales()))
    scales.emplace_back(emitter, product, role, scale, layout);
  llvm::SmallVector<Part> parts =
      partsOf(product, layout, product.slotBits(Role::Result), op.getColumns().value_or(~0U));
  llvm::SmallVector<uint32_t> depths = depthsOf(op, product);
  ReadAhead ahead(emitter);
  if (product.instruction && emitter.isa->readAheadBytes() > 0)
    for (uint32_t depth : depths)
      for (const Part &part : parts)
        ahead.plan({&lhs, &rhs}, part.index, depth);

  // The later steps of a product were put where they are on purpose.
  bool isDelayed = depths.front() != 0;
  if (isDelayed)
    emitter.isa->holdOrder(/*everything=*/true);
  size_t chains = chainsOf(op, emitter.target);
  llvm::SmallVector<Scalars, 1> sums(
      chains, Scalars(sum.size(), llvm::Constant::getNullValue(sum[0]->getType())));
  for (const Part &part : parts)
    part.scatter(part.gather(sum, layout), sums[0], layout);
  for (auto [step, depth] : llvm::enumerate(depths)) {
    for (const Part &part : parts) {
      ahead.advance();
      Scalars left = lhs.fragment(part.index, depth), right = rhs.fragment(part.index, depth);
      Scalars before = part.gather(sums[step % chains], layout);
      llvm::SmallVector<Scalars, 2> factors;
      for (Operand &scale : scales)
        factors.push_back(scale.fragment(part.index, depth));
      part.scatter(product.instruction
                       ? emitter.isa->multiply(*product.instruction, left, right, before, factors)
                       : Scalars{multiplyAdd(emitter.builder, left[0], right[0], before[0])},
                   sums[step % chains], layout);
    }
  }
  Scalars &result = sums[0];
  for (const Scalars &more : llvm::drop_begin(sums))
    for (auto [total, term] : llvm::zip(result, more))
      total = emitter.builder.CreateBinOp(term->getType()->isIntegerTy() ? llvm::Instruction::Add
                                                                         : llvm::Instruction::FAdd,
                                          total, term);
  if (isDelayed)
    emitter.isa->holdOrder(/*everything=*/true);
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
  if (op.isForCopies()) {
    auto isFilledByRows = [](mlir::Type type) {
      return llvm::cast<wave::BufferType>(type).getPitch() != 0;
    };
    if (std::optional<uint32_t> pending = op.getPendingViews())
      emitter.isa->waitRows(*pending);
    if (!op.getPendingViews() || !llvm::all_of(op.getBuffers().getTypes(), isFilledByRows))
      emitter.isa->waitCopies(op.getPending());
    return;
  }
  Scalars tied;
  for (mlir::Value token : op.getValues()) {
    Scalars elements = emitter.get(token);
    for (unsigned number : writtenRegisters(token))
      tied.push_back(elements[number]);
  }
  if (op.getPinned())
    emitter.isa->warpGroups().pinOrder();
  tied = emitter.isa->warpGroups().waitGroup(op.getPending(), tied);
  llvm::Value **next = tied.begin();
  for (auto [token, output] : llvm::zip(op.getValues(), op.getOutputs())) {
    Scalars elements = emitter.get(token);
    for (unsigned number : writtenRegisters(token))
      elements[number] = *next++;
    emitter.set(output, elements);
  }
}

} // namespace nereid::codegen
