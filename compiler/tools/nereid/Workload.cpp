#include "compiler/tools/nereid/Workload.h"

#include "compiler/jit/Files.h"
#include "compiler/tools/nereid/BundledKernel.h"
#include "compiler/tools/nereid/GridExpression.h"
#include "compiler/tools/nereid/Npy.h"
#include "compiler/tools/nereid/Text.h"

#include <cmath>
#include <numbers>
#include <random>

namespace nereid::cli {
namespace {

constexpr size_t kMaxTupleNesting = 32;

/// `fp16`, and also `float16` and `tl.float16`.
std::optional<ScalarType> parseType(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kPrefixes[] = {
      {"bfloat", "bf"}, {"float", "fp"}, {"uint", "u"}, {"int", "i"}, {"bool", "u1"}};
  if (text.starts_with("tl."))
    text.remove_prefix(3);
  for (auto [spelt, brief] : kPrefixes)
    if (text.starts_with(spelt))
      return parseScalarType(text == "int1" ? "u1" : concat(brief, text.substr(spelt.size())));
  return parseScalarType(text);
}

std::optional<Argument> parseLiteral(std::string_view text) {
  if (text == "None")
    return Argument();
  if (text == "True" || text == "False")
    return Argument(text == "True");
  if (std::optional<ScalarType> type = text.starts_with("tl.") ? parseType(text) : std::nullopt)
    return Argument(*type);
  std::string number(text.substr(text.starts_with('+')));
  std::erase(number, '_');
  if (std::optional<int64_t> integer = parseNumber<int64_t>(number))
    return Argument(*integer);
  if (std::optional<uint64_t> large = parseNumber<uint64_t>(number))
    return Argument(*large);
  if (number.starts_with("0x")) {
    uint64_t bits = 0;
    const char *end = number.data() + number.size();
    auto [stop, error] = std::from_chars(number.data() + 2, end, bits, 16);
    return stop == end && error == std::errc() ? std::optional(Argument(bits)) : std::nullopt;
  }
  bool isTooLargeInteger = number.find_first_not_of("-0123456789") == std::string::npos;
  if (std::optional<double> real = parseNumber<double>(number); real && !isTooLargeInteger)
    return Argument(*real);
  return std::nullopt;
}

/// `path` or `path:type`. The path is added to `paths`.
Result<Array> loadArray(std::string_view text, std::vector<std::string> &paths) {
  size_t colon = text.rfind(':');
  std::optional<ScalarType> type =
      colon == std::string_view::npos ? std::nullopt : parseType(text.substr(colon + 1));
  const std::string &path = paths.emplace_back(type ? text.substr(0, colon) : text);
  Result<std::string> bytes = readFile(path);
  if (!bytes)
    return bytes.error();
  Result<Array> array = readNpy(*bytes, type);
  return array ? std::move(array) : Error("cannot read '" + path + "': " + array.error().message());
}

/// `kind:type:shape`. Random values depend only on the seed and the name, on any machine.
Result<Array> generateArray(std::string_view text, const std::string &name, unsigned seed) {
  std::string list(text);
  std::ranges::replace(list, ':', ',');
  std::vector<std::string> parts = splitList(list);
  if (parts.size() != 3)
    return Error("an array is written as zeros:fp32:64x64");
  std::optional<ScalarType> type = parseType(parts[1]);
  if (!type)
    return Error("there is no type '" + parts[1] + "'");
  std::vector<int64_t> shape;
  std::ranges::replace(parts[2], 'x', ',');
  for (const std::string &side : splitList(parts[2] + ",")) {
    std::optional<int64_t> number = parseNumber<int64_t>(side);
    if (!number)
      return Error("'" + side + "' is not a size; a shape is written as 64x64");
    shape.push_back(*number);
  }

  std::string salt = concat(seed, ":", name);
  std::seed_seq sequence(salt.begin(), salt.end());
  std::mt19937_64 random(sequence);
  auto uniform = [&](size_t = 0) { return static_cast<double>(random() >> 11) * 0x1p-53; };
  auto normal = [&](size_t) {
    double radius = std::sqrt(-2 * std::log1p(-uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  };
  const std::pair<std::string_view, std::function<double(size_t)>> kinds[] = {
      {"zeros", nullptr},
      {"ones", [](size_t) { return 1.0; }},
      {"arange", [](size_t i) { return static_cast<double>(i); }},
      {"rand", uniform},
      {"randn", normal}};
  for (const auto &[kind, element] : kinds) {
    if (kind != parts[0])
      continue;
    Result<Array> array = Array::zeros(*type, shape);
    for (size_t i = 0; array && element && i < array->size(); ++i)
      array->set(i, element(i));
    return array;
  }
  return Error("there is no '" + parts[0] + "'; an array is zeros, ones, arange, rand or randn");
}

bool isEnclosed(std::string_view text, char open, char close) {
  return text.size() >= 2 && text.front() == open && text.back() == close;
}

} // namespace

Result<Workload::Value> Workload::parse(const std::string &name, std::string_view text) {
  text = trim(text);
  if (std::optional<Argument> literal = parseLiteral(text))
    return Value(std::in_place_type<Argument>, *literal);
  if (isEnclosed(text, '\'', '\'') || isEnclosed(text, '"', '"'))
    return Value(std::in_place_type<std::string>, text.substr(1, text.size() - 2));
  if (isEnclosed(text, '(', ')')) {
    if (std::ranges::count(name, '.') > kMaxTupleNesting)
      return Error("it is nested too deeply");
    std::vector<Value> elements;
    for (const std::string &part : splitList(text.substr(1, text.size() - 2))) {
      Result<Value> element = parse(concat(name, ".", elements.size()), part);
      if (!element)
        return element;
      elements.push_back(std::move(*element));
    }
    return Value(std::in_place_type<std::vector<Value>>, std::move(elements));
  }
  if (text.starts_with('@') || text.find(':') != std::string_view::npos) {
    Result<Array> array = text[0] == '@' ? loadArray(text.substr(1), arrayFiles)
                                         : generateArray(text, name, line->seed);
    if (!array)
      return array.error();
    arrays.push_back({name, std::move(*array)});
    return Value(std::in_place_type<ArrayIndex>, ArrayIndex{arrays.size() - 1});
  }
  auto isLetter = [](unsigned char c) { return std::isalnum(c) || c == '_' || c > 127; };
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) ||
      !std::ranges::all_of(text, isLetter))
    return Error(concat("'", text, "' is not a literal, a name, @file.npy or an array"));
  if (module)
    if (Result<Kernel> function = module->kernel(text))
      return Value(std::in_place_type<Kernel>, *function);
  // The shell has probably eaten the quotes. A bundle takes a function's name as text.
  return Value(std::in_place_type<std::string>, text);
}

Status Workload::open(const ModuleOptions &options) {
  const std::string &path = line->files.front(), &name = line->selections.front().kernel;
  if (!name.empty() && isBundleFile(path)) {
    Result<Bundle::Kernel> found = openBundledKernel(*line, options.onPrint);
    if (!found)
      return found.error();
    bundled = *found;
    return {};
  }
  Result<Module> loaded = Module::load(path, options);
  if (!loaded)
    return loaded.error();
  module = *loaded;
  if (name.empty())
    return {};
  Result<Kernel> found = loaded->kernel(name);
  if (!found)
    return found.error();
  kernel = *found;
  return {};
}

Result<Workload> Workload::create(const CommandLine &line, const ModuleOptions &options) {
  Workload workload(line);
  if (Status status = workload.open(options); !status)
    return status.error();
  for (const auto &[name, text] : line.values) {
    Result<Value> value = workload.parse(name, text);
    if (!value)
      return Error("in the value of '" + name + "': " + value.error().message());
    workload.values.push_back(std::move(*value));
  }
  Outputs outputs(line);
  outputs.protect(workload.files());
  for (const auto &[name, path] : line.saves) {
    if (std::ranges::count(workload.arrays, name, &NamedArray::name) == 0)
      return Error("--save names '" + name + "', which is not an array");
    outputs.add(path, "");
  }
  if (Status status = outputs.check(); !status)
    return status.error();
  return workload;
}

std::vector<std::string> Workload::bundledTargets() const {
  return bundled ? bundled->targets() : std::vector<std::string>();
}

std::vector<std::string> Workload::files() const {
  std::vector<std::string> paths = module ? module->files() : line->files;
  paths.insert(paths.end(), arrayFiles.begin(), arrayFiles.end());
  return paths;
}

Status Workload::save(std::span<const NamedArray> results) const {
  Outputs outputs(*line);
  outputs.protect(files());
  for (const auto &[name, path] : line->saves) {
    Result<std::string> bytes =
        writeNpy(std::ranges::find(results, name, &NamedArray::name)->array);
    if (!bytes)
      return bytes.error();
    outputs.add(path, std::move(*bytes));
  }
  return outputs.write();
}

Result<Workload::Instance> Workload::Instance::create(const Workload &workload, Device device) {
  Instance instance(workload, device);
  for (const auto &[name, array] : workload.arrays) {
    Result<Memory> memory = Memory::allocate(device, array.bytes.size());
    if (!memory)
      return memory.error();
    if (Status status = memory->write(array.bytes.data(), array.bytes.size()); !status)
      return status.error();
    instance.memory.push_back(std::move(*memory));
  }
  std::function<Argument(const Value &)> bind = [&](const Value &value) -> Argument {
    if (const auto *text = std::get_if<std::string>(&value))
      return *text;
    if (const auto *function = std::get_if<Kernel>(&value))
      return *function;
    if (const auto *array = std::get_if<ArrayIndex>(&value))
      return Argument::pointer(instance.memory[array->index].data(),
                               workload.arrays[array->index].array.type);
    if (const auto *elements = std::get_if<std::vector<Value>>(&value)) {
      std::vector<Argument> &tuple = instance.tuples.emplace_back();
      std::ranges::transform(*elements, std::back_inserter(tuple), bind);
      return Argument::tuple(tuple);
    }
    return *std::get_if<Argument>(&value);
  };
  for (size_t i = 0; i < workload.values.size(); ++i)
    instance.named.push_back({workload.line->values[i].first, bind(workload.values[i])});
  return instance;
}

std::optional<TensorInfo> Workload::Instance::describe(const void *address) const {
  auto found = std::ranges::find(memory, address, &Memory::data);
  if (found == memory.end())
    return std::nullopt;
  const Array &array = workload->arrays[found - memory.begin()].array;
  return TensorInfo{array.shape, array.strides()};
}

Status Workload::Instance::launch(const Configuration *configuration) const {
  const CommandLine &line = *workload->line;
  if (workload->bundled) {
    Result<std::string> variant = launchBundledKernel(*workload->bundled, device, line.grid, named);
    if (!variant)
      return variant.error();
    chosen = std::move(*variant);
    return {};
  }
  if (!workload->kernel)
    return Error("no kernel was given");
  std::vector<Named> all = named;
  if (configuration)
    all.insert(all.end(), configuration->values.begin(), configuration->values.end());
  return workload->kernel->dispatch(
      device, [&](const Bindings &bindings) { return evaluateGrid(line.grid, bindings); },
      {{},
       all,
       configuration ? configuration->options : line.selections.front().options,
       [&](size_t, const void *address) { return describe(address); }});
}

Result<std::vector<Configuration>> Workload::Instance::configurations() const {
  if (!workload->kernel)
    return Error("no kernel was given");
  return workload->kernel->configurations(
      device,
      {{}, named, workload->line->selections.front().options, [&](size_t, const void *address) {
         return describe(address);
       }});
}

Result<std::vector<NamedArray>> Workload::Instance::read() const {
  if (Status status = device.synchronize(); !status)
    return status.error();
  std::vector<NamedArray> results = workload->arrays;
  for (size_t i = 0; i < results.size(); ++i) {
    std::string &bytes = results[i].array.bytes;
    if (Status status = memory[i].read(bytes.data(), bytes.size()); !status)
      return status.error();
  }
  return results;
}

} // namespace nereid::cli
