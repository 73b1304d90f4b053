// A bundle's payload, compressed or not. docs/bundle-format.md gives the layout.
#pragma once

#include <nereid/error.h>

#include <string_view>

namespace nereid {

namespace encoding {
struct FileType;
} // namespace encoding

/// Gives one Zstandard frame.
using Compressor = Result<std::string> (*)(std::string_view bytes);

/// With no compressor, the bytes are stored as they are.
Result<std::string> pack(std::string_view bytes, Compressor compress);

/// Takes any bytes at all, and refuses those that claim to hold far more than their size.
Result<std::string> unpack(const encoding::FileType &type, std::string_view packed);

} // namespace nereid
