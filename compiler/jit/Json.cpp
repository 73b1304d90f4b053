#include "compiler/jit/Json.h"

#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/YAMLParser.h>

#include <array>
#include <fstream>
#include <set>

namespace nereid::jit {
namespace {

namespace yaml = llvm::yaml;

constexpr int kMaxNesting = 64;
constexpr size_t kMaxMebibytes = 256;

Result<std::string> readBounded(const std::string &name, std::string_view noun) {
  std::ifstream file(name, std::ios::binary);
  std::string text;
  for (std::array<char, 1 << 14> chunk; file; text.append(chunk.data(), file.gcount())) {
    file.read(chunk.data(), chunk.size());
    if (text.size() + file.gcount() > kMaxMebibytes << 20)
      return Error(name + ":1:1: error: a " + std::string(noun) + " has at most " +
                   std::to_string(kMaxMebibytes) + " MiB");
  }
  if (!file.eof())
    return Error("cannot read '" + name + "': " + std::generic_category().message(errno));
  return text;
}

std::string placeOf(const JsonFile &file, size_t offset) {
  llvm::StringRef before = llvm::StringRef(file.text).take_front(offset);
  return file.name + ":" + std::to_string(before.count('\n') + 1) + ":" +
         std::to_string(before.size() - before.rfind('\n'));
}

yaml::Node *childOf(yaml::Node *node, llvm::StringRef step) {
  if (auto *list = llvm::dyn_cast<yaml::SequenceNode>(node)) {
    size_t index = 0;
    for (yaml::Node &item : *list)
      if (std::to_string(index++) == step)
        return &item;
  } else if (auto *object = llvm::dyn_cast<yaml::MappingNode>(node)) {
    for (yaml::KeyValueNode &item : *object)
      if (auto *key = llvm::dyn_cast_or_null<yaml::ScalarNode>(item.getKey());
          key && key->getRawValue().trim('"') == step)
        return item.getValue();
  }
  return nullptr;
}

/// Where an object of a well-formed text first repeats a key. A parser keeps only the last value.
std::optional<std::pair<size_t, std::string>> findRepeatedKey(llvm::StringRef text) {
  std::vector<std::set<std::string>> objects;
  llvm::StringRef quoted;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      size_t start = i++;
      while (text[i] != '"')
        i += text[i] == '\\' ? 2 : 1;
      quoted = text.slice(start, i + 1);
    } else if (text[i] == '{') {
      objects.emplace_back();
    } else if (text[i] == '}') {
      objects.pop_back();
    } else if (text[i] == ':') {
      std::string key = llvm::cantFail(llvm::json::parse<std::string>(quoted));
      if (!objects.back().insert(key).second)
        return std::pair(quoted.data() - text.data(), key);
    }
  }
  return std::nullopt;
}

} // namespace

llvm::StringRef withoutMark(llvm::StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    if (text[i] == '\\')
      ++i;
    else if (text[i] == '"')
      quoted = !quoted;
    else if (!quoted)
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
  }
  return depth > kMaxNesting;
}

Result<JsonFile> JsonFile::read(const std::string &name, std::string_view noun) {
  Result<std::string> text = readBounded(name, noun);
  if (!text)
    return text.error();
  JsonFile file{name, withoutMark(*text).str()};
  auto damaged = [&](size_t offset, llvm::StringRef why) {
    return Error(placeOf(file, offset) + ": error: the " + std::string(noun) +
                 " is damaged: " + why.take_front().lower() + why.substr(1).str());
  };
  if (size_t offset = 0; !llvm::json::isUTF8(file.text, &offset))
    return damaged(offset, "it is not UTF-8");
  if (nestsTooDeeply(file.text))
    return damaged(0, "it nests too deeply");
  llvm::Expected<llvm::json::Value> root = llvm::json::parse(file.text);
  if (!root) {
    // It reads "[line:column, byte=offset]: message".
    std::string message = llvm::toString(root.takeError());
    auto [place, why] = llvm::StringRef(message).split("]: ");
    size_t offset = 0;
    place.split('=').second.getAsInteger(10, offset);
    return damaged(offset, offset >= file.text.size() ? "it ends too soon" : why);
  }
  if (auto repeated = findRepeatedKey(file.text))
    return damaged(repeated->first, "it has the field '" + repeated->second + "' twice");
  file.root = std::move(*root);
  return file;
}

// LLVM's JSON values do not know their places. JSON is also YAML, whose nodes do.
std::string JsonFile::locate(const Path &path) const {
  llvm::SourceMgr sources;
  sources.setDiagHandler([](const llvm::SMDiagnostic &, void *) {});
  yaml::Stream stream(text, sources);
  yaml::Node *node = stream.begin()->getRoot();
  size_t offset = 0;
  for (size_t depth = 0; node; node = depth < path.size() ? childOf(node, path[depth++]) : nullptr)
    if (const char *start = node->getSourceRange().Start.getPointer())
      offset = start - text.data();
  return placeOf(*this, offset);
}

} // namespace nereid::jit
