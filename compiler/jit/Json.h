// A JSON file whose faults are reported by line and column.
#pragma once

#include <nereid/error.h>

#include <llvm/Support/JSON.h>

namespace nereid::jit {

/// The text without the byte order mark that some editors add.
llvm::StringRef withoutMark(llvm::StringRef text);

/// LLVM's parser recurses, so a text must pass this first.
bool nestsTooDeeply(std::string_view text);

class JsonFile {
public:
  /// The keys and indices that lead to a value.
  using Path = std::vector<std::string>;

  /// `noun` completes "the ... is damaged".
  static Result<JsonFile> read(const std::string &name, std::string_view noun);

  /// `file:line:col` of the value, or of the last one on the way to it that exists.
  std::string locate(const Path &path) const;

  std::string name, text;
  llvm::json::Value root = nullptr;
};

} // namespace nereid::jit
