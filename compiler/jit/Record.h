// What a recorded run used. docs/record-format.md describes the file.
#pragma once

#include "compiler/frontend/SourceModule.h"
#include "compiler/jit/Json.h"

#include <nereid/call.h>

#include <map>

namespace nereid::jit {

constexpr int64_t kRecordVersion = 1;

using Names = std::vector<std::string>;

/// The integer arguments of one launch, by parameter.
using Sizes = std::map<std::string, int64_t>;

struct RecordedVariant {
  JsonFile::Path path;
  size_t source = 0;
  int64_t run = 1;    ///< The latest that used it.
  std::string target; ///< The one that it ran on.
  bool isSimulated = false;
  std::string signature;
  Options options;
  /// The constants that the application did not give.
  Names tuned, heuristics, defaults;
  Names strides;               ///< The integers that had the value of some tensor's stride.
  std::vector<Sizes> launches; ///< Never empty.
};

struct RecordedKernel {
  JsonFile::Path path;
  std::string name;     ///< In the bundle.
  std::string function; ///< In the first module of each source.
  frontend::TritonVersion tritonVersion;
  bool hasAssertions = false;
  std::vector<std::pair<std::string, std::string>> environment;
  /// Why its code may be wrong for any size that was not recorded. Empty if it is not.
  std::string onlyRecordedSizes;
  std::vector<std::string> notes; ///< For whoever builds it.
  Names tuningKey;
  Names wide; ///< The integers that may well outgrow 32 bits.
  /// They differ in the functions that are passed as constants. None is empty.
  std::vector<std::vector<frontend::SourceText>> sources;
  std::vector<RecordedVariant> variants;
};

struct Record {
  static Result<Record> read(const std::string &name);

  Error errorAt(JsonFile::Path path, const std::string &key, const std::string &message) const;

  JsonFile file;
  std::vector<RecordedKernel> kernels;
};

} // namespace nereid::jit
