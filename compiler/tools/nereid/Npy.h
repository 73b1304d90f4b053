// NumPy's .npy format.
#pragma once

#include "compiler/tools/nereid/Array.h"

namespace nereid::cli {

/// Takes any bytes at all: versions 1 to 3, either byte order, C or Fortran order.
///
/// The values are converted to `type`, if that is given. NumPy stores bfloat16 and most 8-bit
/// floats as raw bytes, which are read as `type`, or else as bfloat16 if they are two wide.
Result<Array> readNpy(std::string_view file, std::optional<ScalarType> type = std::nullopt);

/// A type that NumPy lacks is widened to float32, which loses nothing.
Result<std::string> writeNpy(const Array &array);

} // namespace nereid::cli
