#include "compiler/layout/BulkBox.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace nereid {

std::optional<unsigned> BulkBox::innerDimension(tile::ViewOp view) {
  if (view.getType().getRank() == 2)
    for (unsigned dimension : {1, 0})
      if (view.getIndexed() != dimension && matchPattern(view.getStrides()[dimension], m_One()))
        return dimension;
  return std::nullopt;
}

std::optional<BulkBox> BulkBox::of(wave::BufferType buffer, unsigned inner) {
  ArrayRef<int64_t> shape = buffer.getTile().getShape();
  unsigned unit = tile::elementBytes(buffer.getTile());
  if (shape.size() != 2 || shape[inner] * unit < 2 * kVectorBytes || shape[1 - inner] < 8 ||
      buffer.getOffsets() != ArrayRef(panelOffsets(dimensionMask(shape, inner),
                                                   dimensionMask(shape, 1 - inner), unit)))
    return std::nullopt;
  return BulkBox{inner, std::min<unsigned>(shape[inner], kPanelBytes / unit),
                 std::min<unsigned>(shape[1 - inner], kMaxRows)};
}

} // namespace nereid
