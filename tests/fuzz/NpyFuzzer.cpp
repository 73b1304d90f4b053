// Any bytes give an array or an error, and an array survives being written and read again.
#include "compiler/tools/nereid/Npy.h"

#include <cstdlib>

using namespace nereid;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  std::string_view bytes(reinterpret_cast<const char *>(data), size);
  for (std::optional<ScalarType> type :
       {std::optional<ScalarType>(), {ScalarType::F8E4M3}, {ScalarType::U64}}) {
    Result<cli::Array> array = cli::readNpy(bytes, type);
    Result<std::string> written = array ? cli::writeNpy(*array) : array.error();
    if (!written)
      continue;
    Result<cli::Array> again = cli::readNpy(*written);
    if (!again || again->shape != array->shape ||
        (again->type == array->type && again->bytes != array->bytes))
      std::abort();
  }
  return 0;
}
