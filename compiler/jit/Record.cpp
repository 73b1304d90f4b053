#include "compiler/jit/Record.h"

#include "compiler/jit/Dispatcher.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

#include <set>

namespace nereid::jit {
namespace {

namespace json = llvm::json;

constexpr int64_t kMaxLine = 1 << 22;

/// A value of the file. After the first fault, which it keeps, every reading gives an empty value.
class Field {
public:
  Field(const Record &record, std::optional<Error> &fault)
      : value(&record.file.root), record(&record), fault(&fault) {}

  Field operator[](const std::string &key) const {
    const json::Object *object = value ? value->getAsObject() : nullptr;
    expect(object, "an object");
    return child(key, object ? object->get(key) : nullptr);
  }

  explicit operator bool() const { return value != nullptr; }
  bool isText() const { return value && value->getAsString(); }

  void refuse(const std::string &message) const {
    if (!*fault)
      *fault = record->errorAt(path, "", message);
  }

  std::string text() const {
    expect(isText(), "a string");
    return isText() ? value->getAsString().value_or("").str() : "";
  }

  bool flag() const {
    std::optional<bool> found = value ? value->getAsBoolean() : std::nullopt;
    expect(found.has_value(), "true or false");
    return found.value_or(false);
  }

  int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const {
    std::optional<int64_t> found = value ? value->getAsInteger() : std::nullopt;
    bool isInRange = found && *found >= least && *found <= most;
    expect(isInRange, most == INT64_MAX ? "an integer"
                                        : "an integer from " + std::to_string(least) + " to " +
                                              std::to_string(most));
    return isInRange ? found.value_or(0) : 0;
  }

  std::vector<Field> items(size_t fewest = 0) const {
    const json::Array *list = value ? value->getAsArray() : nullptr;
    expect(list && list->size() >= fewest, fewest == 0 ? "a list" : "a list that is not empty");
    std::vector<Field> fields;
    for (size_t i = 0; list && i < list->size(); ++i)
      fields.push_back(child(std::to_string(i), &(*list)[i]));
    return fields;
  }

  /// A list that is left out is empty.
  Names names() const {
    Names found;
    for (const Field &item : value ? items() : std::vector<Field>())
      found.push_back(item.text());
    return found;
  }

  /// Sorted. An object that is left out is empty.
  std::set<std::string> keys() const {
    const json::Object *object = value ? value->getAsObject() : nullptr;
    expect(object || !value, "an object");
    std::set<std::string> found;
    if (object)
      for (const auto &item : *object)
        found.insert(item.first.str());
    return found;
  }

  /// A misspelt key would drop what it says, and that may be a limit.
  void allowOnly(std::initializer_list<std::string_view> known) const {
    for (const std::string &key : keys())
      if (!llvm::is_contained(known, key))
        (*this)[key].refuse("the record is damaged: there is no field '" + key + "'");
  }

  JsonFile::Path path;

private:
  Field child(const std::string &step, const json::Value *found) const {
    Field field = *this;
    field.path.push_back(step);
    field.value = found;
    return field;
  }

  void expect(bool holds, const std::string &what) const {
    if (holds)
      return;
    bool isNamed = !path.empty() && !llvm::all_of(path.back(), llvm::isDigit);
    refuse("the record is damaged: expected " + what +
           (isNamed ? " for '" + path.back() + "'" : ""));
  }

  const json::Value *value;
  const Record *record;
  std::optional<Error> *fault;
};

/// A number among the lines is that of the next one.
frontend::SourceText readModule(const Field &field) {
  field.allowOnly({"name", "file", "lines"});
  frontend::SourceText module{field["name"].text(), field["file"].text()};
  int64_t next = 1;
  for (const Field &item : field["lines"].items()) {
    if (item.isText()) {
      module.text += item.text() + "\n";
      ++next;
    } else {
      for (int64_t wanted = item.integer(next, kMaxLine); next < wanted; ++next)
        module.text += '\n';
    }
  }
  return module;
}

Options readOptions(const Field &field) {
  Options options;
  std::set<std::string> keys = field.keys();
  for (auto [name, count] : kCounts)
    if (keys.erase(name) != 0)
      options.*count = static_cast<unsigned>(field[name].integer(0, UINT16_MAX));
  for (auto [name, flag] : kFlags)
    if (keys.erase(name) != 0)
      options.*flag = field[name].flag();
  for (const std::string &key : keys)
    field[key].refuse("the record is damaged: there is no option '" + key + "'");
  return options;
}

RecordedVariant readVariant(const Field &field, size_t sources) {
  field.allowOnly({"signature", "options", "tuned", "heuristics", "defaults", "strides", "source",
                   "run", "target", "simulated", "launches"});
  RecordedVariant variant{
      .path = field.path,
      .source = static_cast<size_t>(field["source"].integer(0, static_cast<int64_t>(sources) - 1)),
      .run = field["run"].integer(1, INT32_MAX),
      .target = field["target"].text(),
      .isSimulated = field["simulated"].flag(),
      .signature = field["signature"].text(),
      .options = readOptions(field["options"]),
      .tuned = field["tuned"].names(),
      .heuristics = field["heuristics"].names(),
      .defaults = field["defaults"].names(),
      .strides = field["strides"].names()};
  for (const Field &launch : field["launches"].items(1)) {
    launch.allowOnly({"sizes", "grid"});
    for (const Field &side : launch["grid"].items(1))
      side.integer();
    Sizes &sizes = variant.launches.emplace_back();
    for (const std::string &name : launch["sizes"].keys())
      sizes[name] = launch["sizes"][name].integer();
  }
  return variant;
}

RecordedKernel readKernel(const Field &field) {
  field.allowOnly({"name", "module", "function", "id", "triton_version", "assertions",
                   "environment", "only_recorded_sizes", "notes", "tuning_key", "wide", "variants",
                   "sources"});
  RecordedKernel kernel{.path = field.path,
                        .name = field["name"].text(),
                        .function = field["function"].text(),
                        .hasAssertions = field["assertions"].flag(),
                        .notes = field["notes"].names(),
                        .tuningKey = field["tuning_key"].names(),
                        .wide = field["wide"].names()};
  // Only the writer uses these, and it relies on this reader to check them.
  field["module"].text();
  field["id"].text();
  if (auto version = frontend::TritonVersion::parse(field["triton_version"].text()))
    kernel.tritonVersion = std::move(*version);
  else
    field["triton_version"].refuse(version.error().message());
  for (const std::string &name : field["environment"].keys())
    kernel.environment.emplace_back(name, field["environment"][name].text());
  if (Field reason = field["only_recorded_sizes"])
    kernel.onlyRecordedSizes = reason.text();
  for (const Field &source : field["sources"].items(1)) {
    source.allowOnly({"functions", "modules"});
    source["functions"].names();
    kernel.sources.emplace_back();
    for (const Field &module : source["modules"].items(1))
      kernel.sources.back().push_back(readModule(module));
  }
  for (const Field &variant : field["variants"].items(1))
    kernel.variants.push_back(readVariant(variant, kernel.sources.size()));
  return kernel;
}

} // namespace

Error Record::errorAt(JsonFile::Path path, const std::string &key,
                      const std::string &message) const {
  if (!key.empty())
    path.push_back(key);
  return Error(file.locate(path) + ": error: " + message);
}

Result<Record> Record::read(const std::string &name) {
  Result<JsonFile> file = JsonFile::read(name, "record");
  if (!file)
    return file.error();
  Record record{std::move(*file)};
  const json::Object *top = record.file.root.getAsObject();
  if (!top || top->getString("format") != "nereid-record")
    return record.errorAt({}, "format",
                          R"(this is not a record: it needs "format": "nereid-record")");
  std::optional<Error> fault;
  Field root(record, fault);
  if (int64_t version = root["version"].integer(1, INT32_MAX); version > kRecordVersion)
    root["version"].refuse("the record has version " + std::to_string(version) +
                           ", and this Nereid reads up to version " +
                           std::to_string(kRecordVersion) + "; use a newer Nereid");
  if (fault)
    return *fault;
  root.allowOnly({"format", "version", "kernels"});
  std::set<std::string> names;
  for (const Field &field : root["kernels"].items()) {
    const RecordedKernel &kernel = record.kernels.emplace_back(readKernel(field));
    if (!names.insert(kernel.name).second)
      field["name"].refuse("two kernels are named '" + kernel.name + "'");
  }
  if (fault)
    return *fault;
  return record;
}

} // namespace nereid::jit
