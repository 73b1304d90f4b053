#include "compiler/schedule/Tokens.h"

#include "compiler/analysis/Flow.h"
#include "compiler/layout/Layout.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// The age of what was never in flight. It is also more than any chip can count.
constexpr unsigned kLongAgo = 62;

/// What a wait counts.
enum class Unit : uint8_t { Product, Group, Instruction, View };

class Ages {
public:
  explicit Ages(Unit unit) : unit(unit) {}

  unsigned youngest(wave::AwaitOp op) {
    unsigned age = kLongAgo;
    for (Value token : llvm::concat<Value>(op.getValues(), op.getAfter()))
      age = std::min(age, at(token, op));
    return age;
  }

private:
  unsigned at(Value token, Operation *point) {
    Block *block = token.getParentBlock();
    Operation *source = token.getDefiningOp();
    unsigned age = atDefinition(token);
    for (Operation &op :
         llvm::make_range(source ? std::next(source->getIterator()) : block->begin(),
                          block->findAncestorOpInBlock(*point)->getIterator()))
      age += startedBy(&op);
    return std::min(age, kLongAgo);
  }

  unsigned atDefinition(Value token) {
    if (isa_and_nonnull<wave::MmaOp, wave::CommitOp>(token.getDefiningOp()))
      return 0;
    // A path that comes back to a token can only make it older.
    unsigned age = kLongAgo;
    if (open.insert(token).second) {
      for (OpOperand *from : flowsInto(token))
        age = std::min(age, at(from->get(), from->getOwner()));
      open.erase(token);
    }
    return age;
  }

  /// What is in a branch or a loop may not run, so it does not count.
  unsigned startedBy(Operation *op) const {
    if (unit == Unit::Product)
      return isa<wave::MmaOp>(op) && isa<wave::TokenType>(op->getResult(0).getType()) ? 1 : 0;
    if (unit == Unit::Group)
      return isa<wave::CommitOp>(op) ? 1 : 0;
    auto copy = dyn_cast<wave::CopyOp>(op);
    if (!copy || copy.getLayout().has_value() == (unit == Unit::View))
      return 0;
    if (unit == Unit::View)
      return 1;
    Layout layout = Layout::of(copy.getLayoutAttr(), indexBits(copy.getPointer().getType()));
    return layout.copyMask() == 0
               ? layout.registers() >> Contiguity::of(copy).vectorIn(layout).size()
               : 0;
  }

  Unit unit;
  DenseSet<Value> open;
};

} // namespace

void countPending(tile::KernelOp kernel, const Target &target) {
  kernel.walk([&](wave::AwaitOp op) {
    Unit unit = !op.isForCopies()       ? Unit::Product
                : target.has(AsyncCopy) ? Unit::Group
                                        : Unit::Instruction;
    unsigned pending = Ages(unit).youngest(op);
    op.setPending(pending == kLongAgo && unit != Unit::Instruction ? 0 : pending);
    if (llvm::any_of(op.getBuffers().getTypes(),
                     [](Type type) { return cast<wave::BufferType>(type).getPitch() != 0; }))
      op.setPendingViews(Ages(Unit::View).youngest(op));
  });
}

} // namespace nereid::scheduling
