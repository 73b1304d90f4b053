#include <nereid/nereid_c.h>

#include <nereid/nereid.h>

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/Support/Allocator.h>

#include <cstring>

using namespace nereid;

struct nereid_memory : Memory {};
struct nereid_module : Module {};
struct nereid_kernel : Kernel {};
struct nereid_bindings : Bindings {};

namespace {

constexpr unsigned kMaxNesting = 32;
/// Room on the stack for the arguments of a launch, and again for the elements of its tuples.
constexpr unsigned kInlineArguments = 128;

thread_local std::string lastError;

nereid_status fail(const Error &error) {
  lastError = error.message();
  return static_cast<nereid_status>(NEREID_ERROR_INPUT + static_cast<int>(error.kind()));
}

nereid_status finish(const Status &status) {
  return status ? NEREID_SUCCESS : fail(status.error());
}

nereid_status failOnNull(const char *function) {
  return fail(Error(std::string(function) + " was given a null pointer that it needs"));
}

template <class Handle, class T>
nereid_status give(Result<T> result, Handle **handle) {
  if (!result)
    return fail(result.error());
  *handle = new Handle{std::move(*result)};
  return NEREID_SUCCESS;
}

Device unwrap(nereid_device *device) { return Device(*reinterpret_cast<Driver *>(device)); }
nereid_device *wrap(Device device) { return reinterpret_cast<nereid_device *>(&device.driver()); }

nereid_status give(const Result<Device> &result, nereid_device **device) {
  if (!result)
    return fail(result.error());
  *device = wrap(*result);
  return NEREID_SUCCESS;
}

/// Copies a structure from a caller who may have an older, shorter one.
template <class T>
Result<T> readSized(const T *given) {
  T copy{};
  if (given && given->size < sizeof given->size)
    return Error("a structure's 'size' field was not set");
  if (given)
    std::memcpy(&copy, given, std::min(given->size, sizeof copy));
  return copy;
}

Result<Options> readOptions(const nereid_options *given) {
  Result<nereid_options> options = readSized(given);
  if (!options)
    return options.error();
  return Options{options->num_warps,           options->num_stages,     options->max_registers,
                 options->no_reassociate == 0, options->no_fuse == 0,   options->no_optimize == 0,
                 options->cooperative != 0,    options->dependent != 0, options->pinned != 0,
                 options->no_merge == 0};
}

Result<ModuleOptions> readModuleOptions(const nereid_module_options *given) {
  Result<nereid_module_options> c = readSized(given);
  if (!c)
    return c.error();
  ModuleOptions options;
  for (const char *const *folder = c->include_dirs; folder && *folder; ++folder)
    options.includeDirs.emplace_back(*folder);
  for (const char *const *define = c->defines; define && *define; ++define) {
    auto [name, value] = llvm::StringRef(*define).split('=');
    options.defines.emplace_back(name, value);
  }
  if (c->cache_dir)
    options.cacheDir = c->cache_dir;
  if (c->tuning_file)
    options.tuningFile = c->tuning_file;
  if (c->triton_version)
    options.tritonVersion = c->triton_version;
  if (c->on_compile)
    options.onCompile = [c = *c](const CompileEvent &event) {
      c.on_compile(c.context, event.kernel.c_str(), event.signature.c_str(), event.target.c_str(),
                   event.reason.c_str());
    };
  if (c->on_print)
    options.onPrint = [c = *c](std::string_view text) {
      c.on_print(c.context, std::string(text).c_str());
    };
  return options;
}

/// The arguments of one launch.
class ValueReader {
public:
  Result<Argument> read(const nereid_value &value, unsigned depth = 0) {
    std::string_view text = value.text ? value.text : "";
    switch (value.kind) {
    case NEREID_NONE:
      return Argument();
    case NEREID_BOOL:
      return Argument(value.integer != 0);
    case NEREID_INT:
      return Argument(value.integer);
    case NEREID_UINT:
      return Argument(static_cast<uint64_t>(value.integer));
    case NEREID_FLOAT:
      return Argument(value.real);
    case NEREID_TEXT:
      return Argument(text);
    case NEREID_FUNCTION:
      return Argument::function(text);
    case NEREID_TUPLE:
      return readTuple(value, depth + 1);
    case NEREID_TYPE:
    case NEREID_POINTER:
      std::optional<ScalarType> type = parseScalarType(text);
      if (!type)
        return Error("there is no type '" + std::string(text) + "'");
      if (value.kind == NEREID_TYPE)
        return Argument(*type);
      if (value.count != 0)
        sized.push_back(&value);
      return Argument::pointer(value.address, *type);
    }
    return Error("an argument has an unknown kind");
  }

  std::optional<TensorInfo> operator()(size_t, const void *address) const {
    size_t count = 0;
    for (const nereid_value *value : sized)
      count = std::max(count, value->address == address ? value->count : 0);
    if (count == 0)
      return std::nullopt;
    return TensorInfo{{static_cast<int64_t>(count)}, {1}};
  }

private:
  Result<Argument> readTuple(const nereid_value &value, unsigned depth) {
    if (depth > kMaxNesting || (!value.address && value.count != 0))
      return Error("a tuple is nested too deeply, or has no elements to go with its count");
    // `elements` never grows past its first room, so what points into it stays valid.
    size_t first = elements.size();
    bool fits = value.count <= elements.capacity() - first;
    if (fits)
      elements.resize(first + value.count);
    std::span<Argument> tuple(
        fits ? elements.data() + first : overflow.Allocate<Argument>(value.count), value.count);
    for (size_t i = 0; i < tuple.size(); ++i) {
      Result<Argument> element = read(static_cast<const nereid_value *>(value.address)[i], depth);
      if (!element)
        return element;
      std::construct_at(&tuple[i], *element);
    }
    return Argument::tuple(tuple);
  }

  llvm::SmallVector<Argument, kInlineArguments> elements;
  llvm::BumpPtrAllocator overflow;
  llvm::SmallVector<const nereid_value *, kInlineArguments> sized;
};

Status launchKernel(const Kernel &kernel, const nereid_launch &launch) {
  Result<Options> options = readOptions(launch.options);
  if (!options)
    return options.error();
  ValueReader reader;
  llvm::SmallVector<Argument, kInlineArguments> positional;
  llvm::SmallVector<Named, kInlineArguments> named;
  for (const nereid_value &value : std::span(launch.arguments, launch.count)) {
    Result<Argument> argument = reader.read(value);
    if (!argument)
      return Error("argument " + std::to_string(&value - launch.arguments + 1) + " of '" +
                   kernel.name() + "': " + argument.error().message());
    if (value.name)
      named.push_back({value.name, *argument});
    else
      positional.push_back(*argument);
  }
  auto grid = [&](const Bindings &bindings) {
    int64_t sides[] = {launch.grid[0], launch.grid[1], launch.grid[2]};
    nereid_bindings view{bindings};
    if (launch.adjust_grid)
      launch.adjust_grid(launch.context, &view, sides);
    return Grid(sides[0], sides[1], sides[2]);
  };
  return kernel.dispatch(Stream::borrow(unwrap(launch.device), launch.stream), grid,
                         {positional, named, *options, reader});
}

} // namespace

const char *nereid_version() {
  static const std::string text(version());
  return text.c_str();
}
const char *nereid_last_error() { return lastError.c_str(); }

nereid_device *nereid_device_default() { return wrap(defaultDevice()); }

nereid_status nereid_device_get(nereid_platform platform, int ordinal, nereid_device **device) {
  Platform chosen = platform == NEREID_CUDA ? Platform::Cuda : Platform::Hip;
  return device ? give(Device::get(chosen, ordinal), device) : failOnNull(__func__);
}

nereid_status nereid_device_simulated(const char *target, nereid_device **device) {
  return target && device ? give(simulatedDevice(target), device) : failOnNull(__func__);
}

const char *nereid_device_target(nereid_device *device) {
  return device ? unwrap(device).properties().target.c_str() : "";
}

nereid_status nereid_device_synchronize(nereid_device *device) {
  return device ? finish(unwrap(device).synchronize()) : failOnNull(__func__);
}

nereid_status nereid_memory_allocate(nereid_device *device, size_t bytes, nereid_memory **memory) {
  return device && memory ? give(Memory::allocate(unwrap(device), bytes), memory)
                          : failOnNull(__func__);
}

void *nereid_memory_address(const nereid_memory *memory) {
  return memory ? memory->data() : nullptr;
}

nereid_status nereid_memory_write(const nereid_memory *memory, const void *host, size_t bytes) {
  return memory && host ? finish(memory->write(host, bytes)) : failOnNull(__func__);
}

nereid_status nereid_memory_read(const nereid_memory *memory, void *host, size_t bytes) {
  return memory && host ? finish(memory->read(host, bytes)) : failOnNull(__func__);
}

void nereid_memory_release(nereid_memory *memory) { delete memory; }

nereid_status nereid_module_load(const char *path, const nereid_module_options *options,
                                 nereid_module **module) {
  if (!path || !module)
    return failOnNull(__func__);
  Result<ModuleOptions> read = readModuleOptions(options);
  return read ? give(Module::load(path, *read), module) : fail(read.error());
}

nereid_status nereid_module_parse(const char *source, const char *name,
                                  const nereid_module_options *options, nereid_module **module) {
  if (!source || !module)
    return failOnNull(__func__);
  Result<ModuleOptions> read = readModuleOptions(options);
  return read ? give(Module::parse(source, name ? name : "<string>", *read), module)
              : fail(read.error());
}

nereid_status nereid_module_freeze(const nereid_module *module) {
  return module ? finish(module->freeze()) : failOnNull(__func__);
}

nereid_status nereid_module_kernel(const nereid_module *module, const char *name,
                                   nereid_kernel **kernel) {
  return module && name && kernel ? give(module->kernel(name), kernel) : failOnNull(__func__);
}

void nereid_module_release(nereid_module *module) { delete module; }

nereid_status nereid_kernel_launch(const nereid_kernel *kernel, const nereid_launch *launch) {
  Result<nereid_launch> read = readSized(launch);
  if (!read)
    return fail(read.error());
  if (!kernel || !read->device || (!read->arguments && read->count != 0))
    return failOnNull(__func__);
  return finish(launchKernel(*kernel, *read));
}

nereid_status nereid_kernel_prepare(const nereid_kernel *kernel, nereid_device *device,
                                    const char *signature, const nereid_options *options) {
  if (!kernel || !device || !signature)
    return failOnNull(__func__);
  Result<Options> read = readOptions(options);
  return read ? finish(kernel->prepare(unwrap(device), signature, *read)) : fail(read.error());
}

nereid_status nereid_kernel_emit(const nereid_kernel *kernel, const char *signature,
                                 const char *target, const nereid_options *options,
                                 nereid_stage stage, char **bytes, size_t *size) {
  if (!kernel || !signature || !target || !bytes || !size)
    return failOnNull(__func__);
  Result<Options> read = readOptions(options);
  Result<CompiledKernel> compiled = read ? kernel->inspect(signature, target, *read) : read.error();
  if (!compiled)
    return fail(compiled.error());
  Result<std::string> code =
      stage == NEREID_STAGE_BINARY ? compiled->binary() : compiled->text(static_cast<Stage>(stage));
  if (!code)
    return fail(code.error());
  void *copy = std::malloc(code->size() + 1);
  if (!copy)
    return fail(Error("out of memory", Error::Kind::Resources));
  *bytes = static_cast<char *>(std::memcpy(copy, code->c_str(), code->size() + 1));
  *size = code->size();
  return NEREID_SUCCESS;
}

void nereid_kernel_release(nereid_kernel *kernel) { delete kernel; }

int64_t nereid_bindings_integer(const nereid_bindings *bindings, const char *name) {
  Argument value = bindings && name ? (*bindings)[name] : Argument();
  bool isNumber = value.kind() == Argument::Kind::Integer || value.kind() == Argument::Kind::Bool;
  return isNumber ? value.integer() : 0;
}
