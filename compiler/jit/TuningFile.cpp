#include "compiler/jit/TuningFile.h"

#include "compiler/jit/Files.h"
#include "compiler/jit/Json.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>
#include <llvm/Support/Path.h>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace nereid::jit {
namespace {

namespace json = llvm::json;

constexpr llvm::StringLiteral kFormat = "nereid-tuning";

std::string asUtf8(const std::string &text) {
  return json::isUTF8(text) ? text : json::fixUTF8(text);
}

} // namespace

// Not in the unnamed namespace, where LLVM's mapper would not find it.
static bool fromJSON(const json::Value &value, TuningChoice &choice, json::Path path) {
  json::ObjectMapper fields(value, path);
  auto count = [&](llvm::StringLiteral name, unsigned &result) {
    uint64_t number = 0;
    bool valid = fields.mapOptional(name, number);
    result = static_cast<unsigned>(std::min<uint64_t>(number, UINT32_MAX));
    return valid;
  };
  return fields && fields.map("device", choice.device) && fields.map("target", choice.target) &&
         fields.map("kernel", choice.kernel) && fields.map("key", choice.key) &&
         fields.map("values", choice.values) && count("num_warps", choice.options.numWarps) &&
         count("num_stages", choice.options.numStages) &&
         count("maxnreg", choice.options.maxRegisters) &&
         fields.mapOptional("milliseconds", choice.milliseconds);
}

std::string printTuning(std::vector<TuningChoice> choices) {
  std::ranges::sort(choices, {}, [](const TuningChoice &choice) {
    return std::tie(choice.kernel, choice.device, choice.target, choice.key);
  });
  std::string text;
  llvm::raw_string_ostream stream(text);
  json::OStream out(stream, /*IndentSize=*/2);
  auto table = [&](llvm::StringRef name, const NamedText &entries) {
    out.attributeObject(name, [&] {
      for (const auto &[parameter, value] : entries)
        out.attribute(asUtf8(parameter), asUtf8(value));
    });
  };
  out.object([&] {
    out.attribute("format", kFormat);
    out.attribute("version", kTuningFileVersion);
    out.attributeArray("choices", [&] {
      for (const TuningChoice &choice : choices)
        out.object([&] {
          out.attribute("kernel", asUtf8(choice.kernel));
          out.attribute("device", asUtf8(choice.device));
          out.attribute("target", asUtf8(choice.target));
          table("key", choice.key);
          table("values", choice.values);
          out.attribute("num_warps", choice.options.numWarps);
          out.attribute("num_stages", choice.options.numStages);
          out.attribute("maxnreg", choice.options.maxRegisters);
          out.attributeBegin("milliseconds");
          out.rawValue(llvm::formatv("{0:F4}", choice.milliseconds).str());
          out.attributeEnd();
        });
    });
  });
  return text + "\n";
}

Result<std::vector<TuningChoice>> parseTuning(std::string_view text, const std::string &name) {
  auto refuse = [&](const std::string &why) {
    return Error("'" + name + "' is not a tuning file: " + why);
  };
  if (nestsTooDeeply(text))
    return refuse("it nests too deeply");
  llvm::Expected<json::Value> document = json::parse(withoutMark(text));
  if (!document)
    return refuse(llvm::toString(document.takeError()));
  const json::Object *top = document->getAsObject();
  if (!top || top->getString("format") != kFormat || !top->get("choices"))
    return refuse(R"(it needs "format": "nereid-tuning" and a list of "choices")");
  int64_t version = top->getInteger("version").value_or(0);
  if (version < 1)
    return refuse("it has no version");
  if (version > kTuningFileVersion)
    return Error("'" + name + "' is a tuning file of version " + std::to_string(version) +
                 ", but this Nereid reads up to version " + std::to_string(kTuningFileVersion));
  std::vector<TuningChoice> choices;
  json::Path::Root root("choices");
  if (!json::fromJSON(*top->get("choices"), choices, root))
    return refuse(llvm::toString(root.getError()));
  return choices;
}

Result<std::vector<TuningChoice>> readTuningFile(const std::string &path) {
  if (!llvm::sys::fs::exists(path))
    return std::vector<TuningChoice>();
  Result<std::string> text = readFile(path);
  if (!text)
    return text.error();
  return parseTuning(*text, path);
}

Status updateTuningFile(const std::string &path, const TuningChoice &choice) {
  // The folder carries the lock, because the file itself is replaced.
  std::string folder = llvm::sys::path::parent_path(path).str();
  int lock = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  llvm::scope_exit unlock([&] {
    if (lock < 0)
      return;
    // Closing alone would leave it locked for as long as a forked child has the descriptor.
    ::flock(lock, LOCK_UN);
    ::close(lock);
  });
  if (lock >= 0)
    ::flock(lock, LOCK_EX);
  Result<std::vector<TuningChoice>> choices = readTuningFile(path);
  if (!choices)
    return choices.error();
  std::erase_if(*choices, [&](const TuningChoice &old) { return old.answers(choice); });
  choices->push_back(choice);
  return replaceFile(path, printTuning(std::move(*choices)));
}

} // namespace nereid::jit
