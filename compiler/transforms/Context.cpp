#include "compiler/transforms/Context.h"

using namespace mlir;

namespace nereid {

unsigned KernelContext::stagesOf(scf::ForOp loop) const {
  constexpr int64_t kMostStages = 16;
  int64_t stages = options.numStages;
  if (stages == 0)
    stages = target().has(AsyncCopy) ? 3 : 2;
  if (auto own = loop->getAttrOfType<IntegerAttr>(tile::kStagesAttr))
    stages = own.getInt();
  return std::min<unsigned>(std::clamp<int64_t>(stages, 1, kMostStages), stageLimit);
}

void KernelContext::remark(Remark::Kind kind, Operation *op, const Twine &message) {
  Remark remark{kind, "", 0, 0, message.str()};
  if (FileLineColLoc place = sourceLocation(op->getLoc())) {
    remark.file = place.getFilename().str();
    remark.line = place.getLine();
    remark.column = place.getColumn();
  }
  // Unrolling and inlining repeat a line of source.
  auto isSame = [&](const Remark &other) {
    return other.line == remark.line && other.column == remark.column &&
           other.message == remark.message && other.file == remark.file;
  };
  if (llvm::none_of(remarks, isSame))
    remarks.push_back(std::move(remark));
}

} // namespace nereid
