#include "compiler/schedule/Tokens.h"

#include "compiler/analysis/Flow.h"
#include "compiler/layout/Layout.h"

using namespace mlir;

namespace nereid::scheduling {
namespace {

/// The age of what was never in flight. It is also more than any chip can count.
constexpr unsigned kLongAgo = 62;

class Ages {
public:
  Ages(const Target &target, bool ofCopies) : target(target), ofCopies(ofCopies) {}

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

private:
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
    if (!ofCopies)
      return isa<wave::MmaOp>(op) && isa<wave::TokenType>(op->getResult(0).getType()) ? 1 : 0;
    if (!target.has(DirectToShared))
      return isa<wave::CommitOp>(op) ? 1 : 0;
    auto copy = dyn_cast<wave::CopyOp>(op);
    if (!copy)
      return 0;
    Layout layout = Layout::of(copy.getLayoutAttr(), indexBits(copy.getPointer().getType()));
    return layout.copyMask() == 0
               ? layout.registers() >> Contiguity::of(copy).vectorIn(layout).size()
               : 0;
  }

  const Target &target;
  bool ofCopies;
  DenseSet<Value> open;
};

} // namespace

void countPending(tile::KernelOp kernel, const Target &target) {
  kernel.walk([&](wave::AwaitOp op) {
    unsigned pending = kLongAgo;
    for (Value token : llvm::concat<Value>(op.getValues(), op.getAfter()))
      pending = std::min(pending, Ages(target, op.isForCopies()).at(token, op));
    op.setPending(pending == kLongAgo && !target.has(DirectToShared) ? 0 : pending);
  });
}

} // namespace nereid::scheduling
