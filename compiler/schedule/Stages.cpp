// Materialises a loop's stages. A second copy of the address computation runs some iterations ahead
// of the loop, with its own counter and carried values, and is masked off past the last iteration.
#include "compiler/schedule/Stages.h"

#include "compiler/analysis/Affine.h"
#include "compiler/analysis/Registers.h"
#include "compiler/analysis/Slice.h"
#include "compiler/layout/Product.h"
#include "compiler/transforms/Rewriting.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// Only within this file: the round in which a load, or each clone of it, is to move up.
constexpr StringLiteral kRoundAttr = "round";

/// Gives an inner loop no iterations unless `valid` holds: on masked loads it might never end.
void guardLoop(Operation *op, Value valid) {
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    scf::ConditionOp test = loop.getConditionOp();
    OpBuilder builder(test);
    test.getConditionMutable().set(
        arith::AndIOp::create(builder, test.getLoc(), test.getCondition(), valid));
  } else if (auto loop = dyn_cast<scf::ForOp>(op); loop && !loop.getStaticTripCount()) {
    OpBuilder builder(loop);
    loop.setUpperBound(arith::SelectOp::create(builder, loop.getLoc(), valid, loop.getUpperBound(),
                                               loop.getLowerBound()));
  }
}

/// The copy of a loop's address computation.
class RunAhead {
public:
  /// The counter, whether the loop will reach it, and the carried values of the slice.
  using State = SmallVector<Value>;

  /// Planning has vetted what the addresses of `loads` depend on.
  RunAhead(scf::ForOp loop, ArrayRef<tile::LoadOp> loads)
      : loop(loop), loads(loads), slice(loop, [](Operation *) { return true; }) {
    for (tile::LoadOp load : loads)
      slice.addInputsOf(load);
  }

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

  /// Emits one iteration and advances the state. Gives a guarded copy of each load.
  SmallVector<tile::LoadOp> step(OpBuilder &builder, State &state) {
    Location where = loop.getLoc();
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), state[0]);
    for (auto [index, value] : llvm::zip(carried, ArrayRef(state).drop_front(2)))
      mapping.map(loop.getRegionIterArg(index), value);
    slice.clone(*loop.getBody(), builder, mapping, [&](Operation *op) {
      if (llvm::is_contained(loads, op))
        builder.clone(*op, mapping);
    });
    for (tile::LoadOp load : collectOps<tile::LoadOp>(loop))
      if (Value copy = mapping.lookupOrNull(load.getResult()))
        maskOff(copy.getDefiningOp<tile::LoadOp>(), state[1]);
    for (Operation *inner : collectOps<LoopLikeOpInterface>(loop)) {
      auto kept =
          llvm::find_if(inner->getResults(), [&](Value it) { return mapping.contains(it); });
      if (kept != inner->result_end())
        guardLoop(mapping.lookup(*kept).getDefiningOp(), state[1]);
    }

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

  ArrayRef<tile::LoadOp> loads;
  Slice slice;
  SmallVector<unsigned> carried;
};

/// Each iteration waits for its own copies, and then starts those of a later one. One barrier shows
/// this iteration's tiles to all, and frees the slot that is filled next.
scf::ForOp copyThroughRing(const Stages &stages, KernelContext &context) {
  auto loads = llvm::map_to_vector(stages.ring, [](const Stream &stream) { return stream.load; });
  RunAhead ahead(stages.loop, loads);
  Location where = ahead.loop.getLoc();
  OpBuilder builder(ahead.loop);
  auto number = [&](int64_t value) {
    return constantInt(builder, where, builder.getI32Type(), value);
  };
  auto slotOf = [&](OpBuilder &at, Value buffer, Value index) -> Value {
    return wave::SlotOp::create(at, where, buffer.getType(), buffer, index);
  };
  SmallVector<Value> buffers;
  for (const Stream &stream : stages.ring) {
    buffers.push_back(
        wave::AllocOp::create(builder, stream.load->getLoc(), stream.type, stages.slots));
    context.applied(stream.load,
                    "pipelined by asynchronous copy, in " + Twine(stages.slots) + " stages");
  }
  auto issue = [&](RunAhead::State &state, Value index) -> Value {
    for (auto [stream, early, buffer] :
         llvm::zip(stages.ring, ahead.step(builder, state), buffers)) {
      OpBuilder at(early);
      stream.copy(at, early, slotOf(at, buffer, index));
      early.erase();
    }
    return wave::CommitOp::create(builder, where, builder.getType<wave::TokenType>(nullptr));
  };
  auto await = [&](Value token) {
    wave::AwaitOp::create(builder, where, TypeRange(), ValueRange(), token, buffers);
  };
  auto following = [&](Value index) -> Value {
    Value next = arith::AddIOp::create(builder, where, index, number(1));
    Value wraps =
        arith::CmpIOp::create(builder, where, arith::CmpIPredicate::eq, next, number(stages.slots));
    return arith::SelectOp::create(builder, where, wraps, number(0), next);
  };

  RunAhead::State state = ahead.initial(builder);
  SmallVector<Value> tokens;
  for (unsigned stage = 0; stage < stages.ahead; ++stage)
    tokens.push_back(issue(state, number(stage)));
  state.append({number(stages.ahead), number(0)});
  llvm::append_range(state, tokens);
  state = ahead.carry(state);
  tokens.assign(state.end() - stages.ahead, state.end());
  state.pop_back_n(stages.ahead);
  Value readSlot = state.pop_back_val(), writeSlot = state.pop_back_val();

  builder.setInsertionPointToStart(ahead.loop.getBody());
  await(tokens.front());
  wave::BarrierOp::create(builder, where);
  if (stages.ahead == 1)
    ahead.followLoop(builder, state);
  tokens.push_back(issue(state, writeSlot));
  state.append(
      {stages.ahead + 1 == stages.slots ? readSlot : following(writeSlot), following(readSlot)});
  llvm::append_range(state, llvm::drop_begin(tokens));
  ahead.yield(state);
  auto slots =
      llvm::map_to_vector(buffers, [&](Value buffer) { return slotOf(builder, buffer, readSlot); });
  for (auto [stream, slot] : llvm::zip(stages.ring, slots))
    stream.redirect(slot);
  builder.setInsertionPointAfter(ahead.loop);
  await(ahead.loop.getResults().back());
  return ahead.loop;
}

scf::ForOp loadEarly(scf::ForOp loop, int64_t round, bool writesAtTop, const Target &target) {
  removeDeadOps(loop);
  SmallVector<tile::LoadOp> loads;
  for (tile::LoadOp load : loop.getOps<tile::LoadOp>())
    if (auto own = load->getAttrOfType<IntegerAttr>(kRoundAttr); own && own.getInt() == round)
      loads.insert(loads.begin(), load);
  if (loads.empty())
    return loop;
  for (tile::LoadOp load : loads)
    load->removeAttr(kRoundAttr);

  RunAhead ahead(loop, loads);
  OpBuilder builder(loop);
  RunAhead::State state = ahead.initial(builder);
  llvm::append_range(state, ahead.step(builder, state));
  state = ahead.carry(state);
  auto current = llvm::to_vector(ArrayRef(state).take_back(loads.size()));
  state.pop_back_n(loads.size());

  builder.setInsertionPointToStart(ahead.loop.getBody());
  // Where loads count among the copies, the wait for a ring would wait for these too.
  if (Operation &first = ahead.loop.getBody()->front();
      isa<wave::AwaitOp>(first) && target.has(DirectToShared))
    builder.setInsertionPointAfter(&first);
  ahead.followLoop(builder, state);
  SmallVector<tile::LoadOp> early = ahead.step(builder, state);
  Operation *top = builder.getInsertionPoint()->getPrevNode();
  for (auto [load, next] : llvm::zip(loads, early)) {
    if (wave::WriteOp write = stagingWrite(load)) {
      if (writesAtTop) {
        write->moveAfter(top);
        write.getBuffer().getDefiningOp()->moveAfter(top);
      }
      // After the write to shared memory, the next tile can take the same registers.
      next->moveAfter(write);
    }
    state.push_back(next);
  }
  ahead.yield(state);
  for (auto [load, value] : llvm::zip(loads, current))
    load.replaceAllUsesWith(value);
  return ahead.loop;
}

/// Leaves the second half of a product's steps to the next iteration, or to after the loop. Its
/// operands wait in registers, and are zeros at first.
void delayProduct(scf::ForOp loop, wave::MmaOp op, KernelContext &context) {
  Product product = Product::of(op, context.target());
  auto steps = static_cast<int32_t>(product.stepCount());
  ImplicitLocOpBuilder builder(op.getLoc(), loop.getOperation());
  SmallVector<Value, 2> zeros;
  for (Role role : {Role::Lhs, Role::Rhs}) {
    RankedTensorType operand = wave::tileOf(op->getOperand(zeros.size()).getType());
    zeros.push_back(splatAs(
        builder, arith::ConstantOp::create(builder, builder.getZeroAttr(operand.getElementType())),
        product.operandLayout(role, Layout::of(op.getType())).apply(operand)));
  }
  loop = addCarried(loop, zeros);
  auto finish = [&](ValueRange operands, Value sum) {
    auto rest = cast<wave::MmaOp>(builder.clone(*op));
    rest->setOperands({operands[0], operands[1], sum});
    rest.setSteps(ArrayRef{steps / 2, steps});
    sum.replaceAllUsesExcept(rest, rest);
  };
  Value result = loop.getTiedLoopResult(cast<BlockArgument>(op.getAccumulator()));
  builder.setInsertionPoint(op);
  finish(loop.getRegionIterArgs().take_back(2), op.getAccumulator());
  op.setSteps(ArrayRef{0, steps / 2});
  builder.setInsertionPointAfter(op);
  Operation *yield = loop.getBody()->getTerminator();
  for (unsigned side : {0, 1})
    yield->setOperand(yield->getNumOperands() - 2 + side,
                      wave::ReadOp::create(builder, zeros[side].getType(), op->getOperand(side)));
  builder.setInsertionPointAfter(loop);
  finish(loop.getResults().take_back(2), result);
  context.applied(op, "half of the product runs while the next operands are written");
}

} // namespace

void expandStages(const Stages &stages, KernelContext &context) {
  scf::ForOp loop = stages.loop;
  Operation *parent = loop->getParentOp();
  for (auto [round, loads] : llvm::enumerate(stages.early)) {
    for (tile::LoadOp load : loads) {
      load->setAttr(kRoundAttr, Builder(load).getIndexAttr(static_cast<int64_t>(round)));
      context.applied(load, "loaded one iteration early");
    }
  }
  // Loads that a producer has taken are still there, unused.
  removeDeadOps(loop);
  if (!stages.ring.empty())
    loop = copyThroughRing(stages, context);
  for (int64_t round = 0; round < stages.early.size(); ++round)
    loop = loadEarly(loop, round, stages.writesAtTop, context.target());
  if (stages.delayed)
    delayProduct(loop, stages.delayed, context);
  for (tile::LoadOp load : collectOps<tile::LoadOp>(parent))
    load->removeAttr(kRoundAttr);
}

} // namespace nereid::scheduling
