// Starts a loop's loads early. A second copy of the address computation runs some iterations ahead
// of the loop, with its own counter and carried values, and is masked off past the last iteration.
//
// 1. The loop is innermost, waits for nothing and asserts nothing. It stores nothing either, unless
//    the source expects the load to be pipelined and the stores go through other arguments.
// 2. The address and mask depend only on the counter, on pure ops, on loads that meet rule 1, and
//    on carried values that do the same.
//
// Where the chip has asynchronous copies, the tiles of products land in a ring in shared memory.
// Other loads run one iteration ahead, in registers.
#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Memory.h"
#include "compiler/analysis/Slice.h"
#include "compiler/layout/SharedLayout.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewriting.h"
#include "compiler/transforms/ShortLoops.h"

using namespace mlir;

namespace nereid {
namespace {

constexpr StringLiteral kAheadAttr = "wave.ahead";
constexpr StringLiteral kDependent =
    "not pipelined: it may depend on what the loop computes or stores";
/// A ring and its barrier pay only for a tile of at least this size.
constexpr unsigned kMinRingBytes = 1024;
constexpr unsigned kMinCopyBytes = 4;
/// Registers that early loads may hold: those bound for shared memory, and the others.
constexpr unsigned kStagedRegisters = 64;
constexpr unsigned kEarlyRegisters = 32;

/// Masks a load off unless `valid` holds.
void guard(tile::LoadOp load, Value valid) {
  OpBuilder builder(load);
  Value mask = load.getMask();
  Type type = mask ? mask.getType() : tile::withElement(load.getType(), builder.getI1Type());
  if (auto tile = dyn_cast<RankedTensorType>(type); tile && !mask)
    type = tile.dropEncoding();
  Value all = splatAs(builder, valid, type);
  load.getMaskMutable().assign(mask ? arith::AndIOp::create(builder, load.getLoc(), mask, all)
                                    : all);
}

/// The copy of a loop's address computation.
class RunAhead {
public:
  /// The counter, whether the loop will reach it, and the carried values of the slice.
  using State = SmallVector<Value>;

  explicit RunAhead(scf::ForOp loop)
      : loop(loop), memory(MemorySummary::of(loop)), slice(loop, [this](Operation *op) {
          auto load = dyn_cast<tile::LoadOp>(op);
          return load ? isSafe(load) : isMemoryEffectFree(op);
        }) {}

  bool add(tile::LoadOp load) { return isSafe(load) && slice.addInputsOf(load); }
  bool computesAddresses(tile::LoadOp load) const { return slice.contains(load.getOperation()); }

  State initial(OpBuilder &builder) {
    State state{loop.getLowerBound(),
                builder.createOrFold<arith::CmpIOp>(loop.getLoc(), arith::CmpIPredicate::slt,
                                                    loop.getLowerBound(), loop.getUpperBound())};
    for (auto [index, argument] : llvm::enumerate(loop.getRegionIterArgs())) {
      if (slice.contains(argument)) {
        carried.push_back(index);
        state.push_back(loop.getInitArgs()[index]);
      }
    }
    return state;
  }

  /// Emits one iteration and advances the state. Gives a guarded copy of each of `loads`.
  SmallVector<tile::LoadOp> step(OpBuilder &builder, State &state, ArrayRef<tile::LoadOp> loads) {
    Location where = loop.getLoc();
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), state[0]);
    for (auto [index, value] : llvm::zip(carried, ArrayRef(state).drop_front(2)))
      mapping.map(loop.getRegionIterArg(index), value);
    slice.clone(*loop.getBody(), builder, mapping, [&](Operation *op) {
      if (llvm::is_contained(loads, op))
        builder.clone(*op, mapping);
    });
    for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
      if (Value copy = mapping.lookupOrNull(load.getResult()))
        guard(copy.getDefiningOp<tile::LoadOp>(), state[1]);

    auto [counter, more] = following(builder, state[0]);
    state = {counter, builder.createOrFold<arith::AndIOp>(where, more, state[1])};
    for (unsigned index : carried)
      state.push_back(mapping.lookupOrDefault(loop.getYieldedValues()[index]));
    return llvm::map_to_vector(loads, [&](tile::LoadOp load) {
      return mapping.lookup(load.getResult()).getDefiningOp<tile::LoadOp>();
    });
  }

  /// A state that is just one iteration ahead can take its counter from the loop's own, and shares
  /// the loop's test.
  void followLoop(OpBuilder &builder, State &state) {
    std::tie(state[0], state[1]) = following(builder, loop.getInductionVar());
  }

  /// Makes the loop carry `inits` too, and gives the new block arguments.
  SmallVector<Value> carry(ValueRange inits) {
    loop = addCarried(loop, inits);
    return llvm::to_vector_of<Value>(loop.getRegionIterArgs().take_back(inits.size()));
  }

  void yield(ValueRange values) {
    Operation *terminator = loop.getBody()->getTerminator();
    terminator->setOperands(terminator->getNumOperands() - values.size(), values.size(), values);
  }

  scf::ForOp loop;

private:
  /// The next counter, and whether the loop gets there if it gets to this one.
  std::pair<Value, Value> following(OpBuilder &builder, Value counter) {
    Location where = loop.getLoc();
    // The distance to the end is compared, since the counter itself may overflow.
    Value left = builder.createOrFold<arith::SubIOp>(where, loop.getUpperBound(), counter);
    return {builder.createOrFold<arith::AddIOp>(where, counter, loop.getStep()),
            builder.createOrFold<arith::CmpIOp>(where, arith::CmpIPredicate::ugt, left,
                                                loop.getStep())};
  }

  bool isSafe(tile::LoadOp load) const {
    return load->getParentOp() == loop && memory.allowsEarly(load, isStreamed(load));
  }

  MemorySummary memory;
  Slice slice;
  SmallVector<unsigned> carried;
};

unsigned bytesOf(tile::LoadOp load) {
  return tile::elementBytes(load.getType()) << indexBits(load.getType());
}

wave::WriteOp stagingWrite(tile::LoadOp load) {
  return load->hasOneUse() ? dyn_cast<wave::WriteOp>(*load->user_begin()) : nullptr;
}

/// A load that becomes an asynchronous copy.
struct Ring {
  tile::LoadOp load;
  Layout layout; ///< Of the threads that copy.
  wave::SharedType type;
  wave::WriteOp write; ///< If its buffer can be the ring; otherwise `value` is read from the ring.
  Value value;
  Value buffer;

  static std::optional<Ring> plan(tile::LoadOp load, KernelContext &context) {
    if (!tile::isTile(load) || !isZeroFill(load.getOther()))
      return std::nullopt;
    Contiguity contiguity = Contiguity::of(load);
    unsigned unit = tile::elementBytes(load.getType());
    Ring ring{load, Layout::of(load.getType())};
    if (llvm::none_of(load->getOperandTypes(), wave::layoutAttrOf)) {
      // Idle threads cost less than narrow copies.
      ThreadShape threads = context.threadShape();
      ring.layout = coalescedLayout(ring.layout.bits + threads.laneBits + threads.waveBits,
                                    contiguity.bits, contiguity.vectorBits, threads);
      ring.layout = ring.layout.map(dropping(ring.layout.bits, ~0U << indexBits(load.getType())),
                                    indexBits(load.getType()));
    }
    BitList vector = contiguity.vectorIn(ring.layout);
    // Only whole vectors can be copied past L1.
    bool bypasses = load.getCache() == tile::CacheHint::BypassL1;
    if ((unit << vector.size()) < (bypasses ? kVectorBytes : kMinCopyBytes))
      return std::nullopt;

    if (wave::WriteOp write = stagingWrite(load)) {
      BitList staged =
          planSharedAccess(ring.layout, write.getBuffer().getType().getOffsets(), unit, 0).bits;
      if (ArrayRef(staged).take_front(vector.size()) == ArrayRef(vector)) {
        ring.write = write;
        ring.type = write.getBuffer().getType();
        return ring;
      }
    }
    // Scattered elements would be copied one by one, where a load serves a line's worth at once.
    if (contiguity.bits.empty() && bytesOf(load) >= kMinRingBytes)
      return std::nullopt;
    if (bytesOf(load) > context.sideRingBytes) {
      context.missed(load, "not pipelined: shared memory has no room for a ring of this tile");
      return std::nullopt;
    }
    ring.value = load;
    if (load->hasOneUse() && isa<wave::ConvertOp>(*load->user_begin()))
      ring.value = load->user_begin()->getResult(0);
    Layout reader = Layout::of(ring.value.getType());

    ring.type = wave::SharedType::get(
        load.getContext(), cast<RankedTensorType>(load.getType()).dropEncoding(),
        swizzledOffsets(context.target(), unit, vector, ring.layout, reader));
    return ring;
  }
};

/// A direct copy to LDS takes a buffer address, and puts 16 bytes of each lane one after another.
bool isDirectCopy(const Ring &ring) {
  tile::LoadOp load = ring.load;
  auto view = load.getPointer().getDefiningOp<tile::ViewOp>();
  unsigned unit = tile::elementBytes(load.getType());
  if (!view || !view->hasAttr(wave::kCompactAttr) || load.getMask() ||
      (unit << Contiguity::of(load).vectorIn(ring.layout).size()) != kVectorBytes)
    return false;
  return llvm::all_of(llvm::enumerate(ring.layout.lanes), [&](auto lane) {
    return llvm::bit_floor(offsetOf(ring.type.getOffsets(), lane.value())) * unit ==
           kVectorBytes << lane.index();
  });
}

SmallVector<Ring> planRings(RunAhead &ahead, KernelContext &context) {
  SmallVector<Ring> rings;
  auto loads = llvm::to_vector(ahead.loop.getOps<tile::LoadOp>());
  // Later loads come first, so that those which compute their addresses are known as such.
  for (tile::LoadOp load : llvm::reverse(loads)) {
    std::optional<Ring> ring = Ring::plan(load, context);
    if (!ring || ahead.computesAddresses(load) ||
        (context.target().has(DirectToShared) && !isDirectCopy(*ring)))
      continue;
    if (ahead.add(load))
      rings.insert(rings.begin(), *ring);
    else
      context.missed(load, kDependent);
  }
  if (llvm::none_of(rings, [](const Ring &ring) { return bytesOf(ring.load) >= kMinRingBytes; }))
    rings.clear();
  return rings;
}

scf::ForOp copyThroughRings(scf::ForOp loop, KernelContext &context) {
  RunAhead ahead(loop);
  SmallVector<Ring> rings = planRings(ahead, context);
  if (rings.empty())
    return loop;
  // The barrier of a direct copy waits for all of them, so more than one ahead gains nothing.
  unsigned stages = context.target().has(DirectToShared) ? 2 : context.stagesOf(loop);
  // Slots that no iteration fills would only keep other programs off the multiprocessor.
  stages = std::max(fewIterations(loop, stages).value_or(stages), 2U);
  Location where = loop.getLoc();
  OpBuilder builder(loop);
  auto number = [&](int64_t value) {
    return constantInt(builder, where, builder.getI32Type(), value);
  };
  auto slotOf = [&](const Ring &ring, Value index) -> Value {
    return wave::SlotOp::create(builder, where, ring.type, ring.buffer, index);
  };
  SmallVector<Value> buffers;
  SmallVector<tile::LoadOp> loads;
  for (Ring &ring : rings) {
    ring.buffer = wave::AllocOp::create(builder, ring.load.getLoc(), ring.type, stages);
    buffers.push_back(ring.buffer);
    loads.push_back(ring.load);
    context.applied(ring.load, "pipelined by asynchronous copy, in " + Twine(stages) + " stages");
  }
  auto issue = [&](RunAhead::State &state, Value slot) {
    for (auto [ring, early] : llvm::zip(rings, ahead.step(builder, state, loads))) {
      auto copy = wave::CopyAsyncOp::create(
          builder, early.getLoc(), early.getPointer(), slotOf(ring, slot), early.getMask(),
          ring.layout.attribute(builder.getContext()), early.getCache());
      Contiguity::of(early).record(copy);
    }
    wave::CommitCopiesOp::create(builder, where);
  };

  RunAhead::State state = ahead.initial(builder);
  for (unsigned stage = 0; stage + 1 < stages; ++stage)
    issue(state, number(stage));
  state.append({number(stages - 1), number(0)});
  state = ahead.carry(state);
  Value readSlot = state.pop_back_val(), writeSlot = state.pop_back_val();

  // The barrier shows this iteration's tiles to all, and frees the slot that the last one read.
  builder.setInsertionPointToStart(ahead.loop.getBody());
  wave::WaitCopiesOp::create(builder, where, stages - 2, buffers);
  if (stages == 2)
    ahead.followLoop(builder, state);
  issue(state, writeSlot);
  for (Ring &ring : rings) {
    Value slot = slotOf(ring, readSlot);
    if (ring.write) {
      Value staged = ring.write.getBuffer();
      ring.write.erase();
      staged.replaceAllUsesWith(slot);
      continue;
    }
    OpBuilder at(ring.value.getDefiningOp());
    ring.value.replaceAllUsesWith(
        wave::ReadOp::create(at, ring.load.getLoc(), ring.value.getType(), slot));
  }
  Value next = arith::AddIOp::create(builder, where, readSlot, number(1));
  Value wraps =
      arith::CmpIOp::create(builder, where, arith::CmpIPredicate::eq, next, number(stages));
  state.append({readSlot, arith::SelectOp::create(builder, where, wraps, number(0), next)});
  ahead.yield(state);
  builder.setInsertionPointAfter(ahead.loop);
  wave::WaitCopiesOp::create(builder, where, 0, buffers);
  removeDeadOps(ahead.loop);
  return ahead.loop;
}

/// An access narrower than a word takes a register all the same.
unsigned registersOf(tile::LoadOp load) {
  if (!tile::isTile(load))
    return 1;
  Layout layout = Layout::of(load.getType());
  return std::max(wordsPerThread(load.getType()),
                  layout.registers() >> Contiguity::of(load).vectorIn(layout).size());
}

/// Writes all early tiles to shared memory at the top of the loop, where they share two barriers.
void gatherWrites(ArrayRef<tile::LoadOp> loads, Operation *top, const Target &target) {
  unsigned bytes = 0;
  for (tile::LoadOp load : loads)
    bytes += stagingWrite(load) ? bytesOf(load) : 0;
  if (target.has(AsyncCopy) || bytes > target.sharedBytes * 3 / 4)
    return;
  for (tile::LoadOp load : loads) {
    if (wave::WriteOp write = stagingWrite(load)) {
      write->moveAfter(top);
      write.getBuffer().getDefiningOp()->moveAfter(top);
    }
  }
}

scf::ForOp prefetch(scf::ForOp loop, unsigned &spare, KernelContext &context) {
  RunAhead ahead(loop);
  SmallVector<tile::LoadOp> loads;
  unsigned staged = kStagedRegisters;
  auto candidates = llvm::to_vector(loop.getOps<tile::LoadOp>());
  for (tile::LoadOp load : llvm::reverse(candidates)) {
    unsigned &budget = stagingWrite(load) ? staged : spare;
    if (load->hasAttr(kAheadAttr) || ahead.computesAddresses(load))
      continue;
    bool hasRoom = registersOf(load) <= budget;
    if (!hasRoom || !ahead.add(load)) {
      if (hasRoom || stagingWrite(load))
        context.missed(load, hasRoom ? kDependent
                                     : "not pipelined: the registers cannot hold a second tile");
      continue;
    }
    budget -= registersOf(load);
    loads.push_back(load);
    context.applied(load, "loaded one iteration early");
  }
  if (loads.empty())
    return loop;

  OpBuilder builder(loop);
  RunAhead::State state = ahead.initial(builder);
  llvm::append_range(state, ahead.step(builder, state, loads));
  state = ahead.carry(state);
  auto current = llvm::to_vector(ArrayRef(state).take_back(loads.size()));
  state.pop_back_n(loads.size());

  builder.setInsertionPointToStart(ahead.loop.getBody());
  ahead.followLoop(builder, state);
  SmallVector<tile::LoadOp> early = ahead.step(builder, state, loads);
  gatherWrites(loads, builder.getInsertionPoint()->getPrevNode(), context.target());
  for (auto [load, next, value] : llvm::zip(loads, early, current)) {
    // After the write to shared memory, the next tile can take the same registers.
    if (wave::WriteOp write = stagingWrite(load))
      next->moveAfter(write);
    next->setAttr(kAheadAttr, builder.getUnitAttr());
    state.push_back(next);
  }
  ahead.yield(state);
  for (auto [load, value] : llvm::zip(loads, current))
    load.replaceAllUsesWith(value);
  removeDeadOps(ahead.loop);
  return ahead.loop;
}

} // namespace

void pipelineLoads(tile::KernelOp kernel, KernelContext &context) {
  for (scf::ForOp loop : loopsOf(kernel)) {
    if (context.stagesOf(loop) < 2 || loopsOf(loop).size() > 1 || containsOp<scf::WhileOp>(loop))
      continue;
    unsigned held = 0;
    loop.walk([&](wave::MmaOp op) { held += wordsPerThread(op.getType()); });
    if ((context.target().has(AsyncCopy) || context.target().has(DirectToShared)) &&
        (held > 0 || loop->hasAttr(tile::kStagesAttr)))
      loop = copyThroughRings(loop, context);
    if (context.resources.extraWaves > 0)
      held = productWords(loop);
    unsigned spare =
        held > context.target().registersPerThread / 2 + kEarlyRegisters ? 2 : kEarlyRegisters;
    // A block of many waves leaves each thread few registers, and needs the early loads least.
    spare = std::min(spare, context.target().registersPerUnit / context.computeThreads() / 5);
    // The second round takes the loads that give the first round's addresses.
    for (unsigned round = 0; round < 2; ++round)
      loop = prefetch(loop, spare, context);
  }
  removeDeadOps(kernel);
}

} // namespace nereid
