// Gives each warp group's product a token, and awaits it as late as can be: where its result is
// needed, where its operands' registers or bytes or its columns of tensor memory are taken for
// something else, or at the end of its block. One that the scheduler has marked `carried` is
// awaited in the next iteration instead.
//
// A channel's slot is released after its last use, which for a product is the wait. Proxy fences go
// wherever threads and the asynchronous units hand bytes to one another.
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/SharedUse.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Producer.h"
#include "compiler/schedule/TensorColumns.h"
#include "compiler/schedule/Tokens.h"
#include "compiler/transforms/Rewriting.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace nereid {
namespace {

SmallVector<Value> buffersOf(Operation *op) {
  return llvm::filter_to_vector(op->getOperands(),
                                [](Value value) { return isa<wave::BufferType>(value.getType()); });
}

using scheduling::getOf;

bool isAsyncProduct(Operation *op) {
  auto product = dyn_cast<wave::MmaOp>(op);
  return product && product.getWarpGroup();
}

/// Whether an op reads shared memory through the proxy of the asynchronous units.
bool readsAsync(Operation *op) { return isAsyncProduct(op) || isa<wave::IssueOp>(op); }

bool isFilledInBulk(Value buffer) {
  return llvm::any_of(wave::accessorsOf(wave::allocationOf(buffer)), [](Operation *op) {
    auto copy = dyn_cast<wave::CopyOp>(op);
    return copy && copy.getMap();
  });
}

/// Whether a slot has a buffer that is read, and was filled, by a unit of its own or by threads.
bool isHandedOver(wave::GetOp get, bool byUnit, bool fillsAsync) {
  return llvm::any_of(wave::accessorsOf(get), [&](Operation *user) {
    return isa<wave::ReadOp, wave::MmaOp, wave::IssueOp>(user) && readsAsync(user) == byUnit &&
           llvm::any_of(buffersOf(user), [&](Value buffer) {
             return getOf(buffer) == get && isFilledInBulk(buffer) == fillsAsync;
           });
  });
}

/// The copy engine may refill the slot at once, and only a fence puts that after the reads that the
/// threads made themselves.
void release(OpBuilder &builder, wave::GetOp get, Value slot, Value condition = {}) {
  if (isHandedOver(get, /*byUnit=*/false, /*fillsAsync=*/true))
    wave::FenceProxyOp::create(builder, get.getLoc());
  wave::ReleaseOp::create(builder, get.getLoc(), get.getChannel(), slot, condition,
                          llvm::any_of(wave::accessorsOf(get), llvm::IsaPred<wave::IssueOp>));
}

/// What the allocator gave to each op. It is noted first, since it depends on the operands' types.
using Places = DenseMap<Operation *, std::pair<unsigned, unsigned>>;

/// Whether an op, or one inside it, takes bytes that were given to a product's operands. A buffer
/// is written only after its allocation.
bool takesOperands(Operation *op, wave::MmaOp product, const Places &places) {
  return llvm::any_of(collectOps<Operation *>(op), [&](Operation *owner) {
    auto found = places.find(owner);
    return found != places.end() && llvm::any_of(buffersOf(product), [&](Value buffer) {
             auto [begin, end] = places.lookup(wave::allocationOf(buffer));
             return begin < found->second.second && found->second.first < end;
           });
  });
}

/// Follows the products of one block as they complete, which is in order.
class BlockWaits {
public:
  BlockWaits(Block &block, const Places &places, DenseSet<Operation *> &releasedLate)
      : block(block), places(places), releasedLate(releasedLate) {}

  void run() {
    for (wave::MmaOp op : block.getOps<wave::MmaOp>())
      if (op.getCarried())
        carry(op);
    for (Operation &op : llvm::make_early_inc_range(block)) {
      retire(&op, neededBefore(&op));
      if (!isAsyncProduct(&op))
        continue;
      inFlight.push_back({tokenise(op.getResult(0)), cast<wave::MmaOp>(op)});
      if (&op == carried)
        retire(op.getNextNode(), inFlight.size() - 1);
    }
    if (!block.mightHaveTerminator())
      retire(nullptr, inFlight.size());
    if (carried)
      drainAfterLoop();
  }

private:
  struct Entry {
    Value token;
    wave::MmaOp op;
    bool isPrevious = false; ///< Issued by the iteration before.
    bool isTaken = false;    ///< Another product has it as its accumulator.
  };

  static Value tokenise(Value tile) {
    tile.setType(wave::TokenType::get(tile.getContext(), cast<RankedTensorType>(tile.getType())));
    return tile;
  }

  /// The loop carries the product's token, and the numbers of the slots that it holds.
  void carry(wave::MmaOp op) {
    carried = op;
    loop = cast<scf::ForOp>(block.getParentOp());
    for (Value buffer : buffersOf(op))
      if (wave::GetOp get = getOf(buffer);
          get && get->getBlock() == &block && releasedLate.insert(get).second)
        heldSlots.push_back(get);
    OpBuilder builder(loop);
    Value zero = arith::ConstantOp::create(builder, op.getLoc(), builder.getI32IntegerAttr(0));
    loop = addCarried(loop, SmallVector<Value>(heldSlots.size(), zero));
    Operation *yield = block.getTerminator();
    yield->setOperands(yield->getNumOperands() - heldSlots.size(), heldSlots.size(),
                       llvm::to_vector_of<Value>(heldSlots));

    unsigned index = op->use_begin()->getOperandNumber();
    OpOperand &init = loop.getInitArgsMutable()[index];
    builder.setInsertionPoint(loop);
    init.set(wave::ReadyOp::create(builder, op.getLoc(), tokenise(loop.getResult(index)).getType(),
                                   init.get()));
    if (op->hasAttr(wave::kColumnsAttr))
      TensorPlaces{TensorPlaces::of(op).sum}.record(init.get().getDefiningOp());
    inFlight.push_back({tokenise(loop.getRegionIterArg(index)), op, /*isPrevious=*/true});
  }

  /// Whether a product can add to another's sum while that is in flight.
  static bool mayFollow(wave::MmaOp earlier, wave::MmaOp later) {
    return later->hasAttr(wave::kColumnsAttr) ? scheduling::continuesInPlace(earlier, later)
                                              : earlier.getColumns() == later.getColumns();
  }

  /// How many of the oldest products must be complete before `op` runs.
  size_t neededBefore(Operation *op) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      return carried ? 0 : inFlight.size();
    if (op->getNumRegions() > 0 && containsOp<wave::MmaOp, wave::StopOp>(op))
      return inFlight.size();
    // Operands in registers would otherwise pile up.
    size_t needed = isa<wave::AllocOp>(op) && !inFlight.empty() ? inFlight.size() - 1 : 0;
    for (auto [position, entry] : llvm::enumerate(inFlight)) {
      // The registers of an operand are read until the product completes.
      bool isNeeded = entry.isPrevious ? tile::isTile(entry.op.getLhs()) &&
                                             entry.op.getLhs().getDefiningOp() == op
                                       : takesOperands(op, entry.op, places);
      if (isAsyncProduct(op) && entry.token.hasOneUse() && op->getOperand(2) == entry.token &&
          mayFollow(entry.op, cast<wave::MmaOp>(op)))
        entry.isTaken = true;
      else
        isNeeded |= (!entry.isTaken && scheduling::overwritesSum(op, entry.op)) ||
                    scheduling::overwritesOperands(op, entry.op) ||
                    llvm::any_of(entry.token.getUsers(),
                                 [&](Operation *user) { return op->isAncestor(user); });
      needed = isNeeded ? std::max(needed, position + 1) : needed;
    }
    // An accumulator that is awaited after all is no longer passed on as a token.
    for (Entry &entry : MutableArrayRef(inFlight).take_front(needed))
      entry.isTaken &= !llvm::is_contained(entry.token.getUsers(), op);
    return needed;
  }

  void retire(Operation *before, size_t count) {
    if (count == 0)
      return;
    OpBuilder builder = before ? OpBuilder(before) : OpBuilder::atBlockEnd(&block);
    SmallVector<Value> values, after, buffers;
    for (Entry entry : ArrayRef(inFlight).take_front(count)) {
      (entry.isTaken ? after : values).push_back(entry.token);
      if (!entry.isPrevious)
        llvm::append_range(buffers, buffersOf(entry.op));
    }
    await(builder, inFlight[count - 1].op.getLoc(), values, after, buffers);
    if (inFlight.front().isPrevious)
      releaseHeld(builder, loop.getInductionVar(), loop.getRegionIterArgs());
    inFlight.erase(inFlight.begin(), inFlight.begin() + count);
  }

  static void await(OpBuilder &builder, Location where, ValueRange values, ValueRange after,
                    ValueRange buffers) {
    auto tiles = llvm::map_to_vector(values.getTypes(),
                                     [](Type type) -> Type { return wave::tileOf(type); });
    auto op = wave::AwaitOp::create(builder, where, tiles, values, after, buffers);
    for (auto [token, tile] : llvm::zip(values, op.getOutputs()))
      Value(token).replaceAllUsesExcept(tile, op);
  }

  /// There are slots to release only if an iteration ran before the counter reached `end`.
  void releaseHeld(OpBuilder &builder, Value end, ValueRange carriedValues) {
    if (heldSlots.empty())
      return;
    Value ran = arith::CmpIOp::create(builder, carried.getLoc(), arith::CmpIPredicate::slt,
                                      loop.getLowerBound(), end);
    for (auto [get, slot] : llvm::zip(heldSlots, carriedValues.take_back(heldSlots.size())))
      release(builder, get, slot, ran);
  }

  /// Every buffer that the product can have read is named, so that no barrier comes too soon.
  void drainAfterLoop() {
    OpBuilder builder(loop.getContext());
    builder.setInsertionPointAfter(loop);
    await(builder, carried.getLoc(), loop.getResult(carried->use_begin()->getOperandNumber()), {},
          llvm::map_to_vector(buffersOf(carried), [&](Value buffer) -> Value {
            return loop.isDefinedOutsideOfLoop(buffer) ? buffer
                                                       : wave::allocationOf(buffer).getResult();
          }));
    releaseHeld(builder, loop.getUpperBound(), loop.getResults());
  }

  Block &block;
  const Places &places;
  DenseSet<Operation *> &releasedLate;
  SmallVector<Entry> inFlight;
  scf::ForOp loop;
  wave::MmaOp carried;
  SmallVector<wave::GetOp> heldSlots;
};

void releaseAfterLastUse(wave::GetOp get) {
  Operation *last = get;
  for (Operation *user : wave::accessorsOf(get))
    if (Operation *local = get->getBlock()->findAncestorOpInBlock(*user);
        last->isBeforeInBlock(local))
      last = local;
  OpBuilder builder(get.getContext());
  builder.setInsertionPointAfter(last);
  release(builder, get, get);
}

/// A load that follows a product starts before the wait for it, if nothing between them writes.
void overlapLoads(Block &block) {
  Operation *product = nullptr;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    auto load = dyn_cast<tile::LoadOp>(op);
    if (isAsyncProduct(op))
      product = op;
    else if (load && product && !load.getIsVolatile())
      hoistBefore(load, product->getNextNode());
    else if (!isMemoryEffectFree(op))
      product = nullptr;
  }
}

/// `ptxas` waits for a product as soon as it may, to have more instructions to mix. So where a loop
/// has slow functions of a tile beside one, all its waits stay where they are.
void pinWaits(Block &block) {
  bool isBeside = false, pins = false;
  for (Operation &op : block) {
    auto wait = dyn_cast<wave::AwaitOp>(op);
    pins |= isBeside && wait && !wait.isForCopies();
    if (wait || isa<wave::MmaOp>(op))
      isBeside = false;
    isBeside |= isa<tile::MathOp>(op) && wave::layoutAttrOf(op.getResult(0).getType());
  }
  for (wave::AwaitOp wait : block.getOps<wave::AwaitOp>())
    wait.setPinned(pins && !wait.isForCopies());
}

void keepInvariantOperand(wave::MmaOp op) {
  Value lhs = op.getLhs();
  if (!op.getWarpGroup() || !tile::isTile(lhs) || op->hasAttr(wave::kColumnsAttr))
    return;
  auto convert = lhs.getDefiningOp<wave::ConvertOp>();
  Operation *outermost = nullptr;
  for (auto loop = op->getParentOfType<LoopLikeOpInterface>(); loop;
       loop = loop->getParentOfType<LoopLikeOpInterface>()) {
    // LLVM would hoist it anyway.
    if (convert && loop->isAncestor(convert) && loop.isDefinedOutsideOfLoop(convert.getSource()))
      convert->moveBefore(loop);
    if (loop.isDefinedOutsideOfLoop(lhs))
      outermost = loop;
  }
  if (!outermost)
    return;
  OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(outermost);
  wave::KeepOp::create(builder, op.getLoc(), lhs);
}

/// A warp group reads shared memory through another proxy than the one that threads write through.
bool showsThreadWrites(Operation *op) {
  if (auto get = dyn_cast<wave::GetOp>(op))
    return isHandedOver(get, /*byUnit=*/true, /*fillsAsync=*/false);
  auto await = dyn_cast<wave::AwaitOp>(op);
  return (isa<wave::WriteOp>(op) || (await && await.isForCopies())) &&
         llvm::any_of(buffersOf(op), [](Value buffer) {
           return llvm::any_of(wave::accessorsOf(wave::allocationOf(buffer)), isAsyncProduct);
         });
}

} // namespace

void placeWaits(tile::KernelOp kernel, KernelContext &context) {
  llvm::SetVector<Block *> blocks;
  for (wave::MmaOp op : collectOps<wave::MmaOp>(kernel)) {
    keepInvariantOperand(op);
    if (op.getWarpGroup())
      blocks.insert(op->getBlock());
  }
  Places places;
  kernel.walk([&](Operation *op) {
    if (op->hasAttr(wave::kOffsetAttr))
      places[op] = bytesGivenTo(op);
  });
  DenseSet<Operation *> releasedLate;
  std::optional<RegisterPressure> pressure;
  if (context.options.optimize && context.target().has(WarpGroups) && !blocks.empty())
    pressure.emplace(kernel, context.target());
  for (Block *block : blocks) {
    // Without pins the assembler has more ways to save registers.
    bool hasRoom = pressure && isa<LoopLikeOpInterface>(block->getParentOp()) &&
                   pressure->within(block->getParentOp()) <= context.registerLimit();
    overlapLoads(*block);
    BlockWaits(*block, places, releasedLate).run();
    if (hasRoom)
      pinWaits(*block);
  }
  for (Operation *op : collectOps<Operation *>(kernel)) {
    if (auto get = dyn_cast<wave::GetOp>(op); get && !releasedLate.contains(get))
      releaseAfterLastUse(get);
    if (showsThreadWrites(op)) {
      OpBuilder builder(op->getContext());
      builder.setInsertionPointAfter(op);
      wave::FenceProxyOp::create(builder, op->getLoc());
    }
  }
  if (kernel->hasAttr(wave::kColumnsAttr))
    scheduling::keepSumsInPlace(kernel);
  scheduling::countPending(kernel, context.target());
}

} // namespace nereid
