#include "compiler/analysis/Remarks.h"

#include "dialects/tile/Tile.h"

using namespace mlir;

namespace nereid {

FileLineColLoc sourceLocation(Location location) {
  return location->findInstanceOf<FileLineColLoc>();
}

void Remarks::append(const Remarks &other) {
  for (const Remark &remark : other.all)
    add(remark);
}

void Remarks::add(Remark::Kind kind, Operation *op, const Twine &text) {
  // Where a loop is there twice, the copy that nearly always runs speaks for both.
  for (Region *region = op->getParentRegion(); region; region = region->getParentRegion())
    if (region->getParentOp()->hasAttr(tile::kApartAttr) && region->getRegionNumber() == 1)
      return;
  Remark remark{kind, "", 0, 0, text.str()};
  if (FileLineColLoc place = sourceLocation(op->getLoc())) {
    remark.file = place.getFilename().str();
    remark.line = place.getLine();
    remark.column = place.getColumn();
  }
  add(std::move(remark));
}

void Remarks::add(Remark remark) {
  // Unrolling and inlining repeat a line of source.
  auto isSame = [&](const Remark &other) {
    return other.line == remark.line && other.column == remark.column &&
           other.message == remark.message && other.file == remark.file;
  };
  if (llvm::none_of(all, isSame))
    all.push_back(std::move(remark));
}

} // namespace nereid
