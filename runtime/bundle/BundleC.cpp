// The C API, and the embedded bundles that it shares with generated C++ launchers.
#include <nereid/bundle.h>
#include <nereid/bundle_c.h>

#include <atomic>

using namespace nereid;

struct nereid_bundle_variant {
  const Bundle::Variant &variant;
};

namespace {

thread_local std::string lastError;

int report(const Status &status) {
  if (status)
    return 0;
  lastError = status.error().message();
  return 1;
}

Result<const Bundle *> stateOf(nereid_bundle *bundle) {
  if (!bundle)
    return Error("the bundle is null");
  std::atomic_ref<void *> state(bundle->state);
  void *known = state.load(std::memory_order_acquire);
  if (known)
    return static_cast<const Bundle *>(known);
  if (!bundle->bytes)
    return Error("the bundle is not open");
  Result<Bundle> parsed = Bundle::parse({static_cast<const char *>(bundle->bytes), bundle->size});
  if (!parsed)
    return parsed.error();
  auto fresh = std::make_unique<Bundle>(std::move(*parsed));
  if (state.compare_exchange_strong(known, fresh.get(), std::memory_order_acq_rel))
    return fresh.release();
  return static_cast<const Bundle *>(known);
}

Status launch(nereid_bundle *bundle, std::string_view name, const Stream &stream,
              const Bundle::GridChoice &grid, std::span<const Argument> arguments) {
  Result<const Bundle *> state = stateOf(bundle);
  if (!state)
    return state.error();
  Result<Bundle::Kernel> kernel = (*state)->kernel(name);
  return kernel ? kernel->launch(stream, grid, arguments) : kernel.error();
}

Result<Device> deviceOf(const nereid_bundle_stream &stream) {
  switch (stream.platform) {
  case NEREID_BUNDLE_CURRENT_DEVICE:
    return Device::current();
  case NEREID_BUNDLE_CUDA:
    return Device::get(Platform::Cuda, stream.ordinal);
  case NEREID_BUNDLE_HIP:
    return Device::get(Platform::Hip, stream.ordinal);
  default:
    return Error("the stream's platform, " + std::to_string(stream.platform) + ", is not known");
  }
}

/// Converts arguments into storage of its own, which it does not touch before it is used.
class ArgumentArena {
public:
  ArgumentArena() {}

  Result<std::span<const Argument>> convert(const nereid_bundle_value *values, size_t count) {
    if (count > kCapacity - used)
      return Error("a launch takes at most " + std::to_string(kCapacity) + " values");
    if (count != 0 && !values)
      return Error("the arguments are null");
    Argument *first = slots + std::exchange(used, used + count);
    for (size_t i = 0; i < count; ++i) {
      Result<Argument> argument = convert(values[i]);
      if (!argument)
        return argument.error();
      std::construct_at(first + i, *argument);
    }
    return std::span<const Argument>(first, count);
  }

private:
  static constexpr size_t kCapacity = 512;

  Result<Argument> convert(const nereid_bundle_value &value) {
    std::string_view text = value.text ? value.text : "";
    switch (value.kind) {
    case NEREID_BUNDLE_UNSPECIFIED:
      return Argument::unspecified();
    case NEREID_BUNDLE_NONE:
      return Argument();
    case NEREID_BUNDLE_INT:
      return Argument(static_cast<int64_t>(value.bits));
    case NEREID_BUNDLE_UINT:
      return Argument(value.bits);
    case NEREID_BUNDLE_FLOAT:
      return Argument(std::bit_cast<double>(value.bits));
    case NEREID_BUNDLE_TEXT:
      return Argument(text);
    case NEREID_BUNDLE_FUNCTION:
      return Argument::function(text);
    case NEREID_BUNDLE_POINTER:
    case NEREID_BUNDLE_TYPE: {
      bool isPointer = value.kind == NEREID_BUNDLE_POINTER;
      if (isPointer && !value.text)
        return Argument(value.data);
      std::optional<ScalarType> type = parseScalarType(text);
      if (!type)
        return Error("'" + std::string(text) + "' is not a type");
      return isPointer ? Argument::pointer(value.data, *type) : Argument(*type);
    }
    case NEREID_BUNDLE_TUPLE: {
      auto elements = convert(static_cast<const nereid_bundle_value *>(value.data), value.bits);
      return elements ? Result<Argument>(Argument::tuple(*elements)) : elements.error();
    }
    default:
      return Error("an argument's kind, " + std::to_string(value.kind) + ", is not known");
    }
  }

  union {
    Argument slots[kCapacity];
  };
  size_t used = 0;
};

} // namespace

Result<Bundle> Bundle::of(nereid_bundle &embedded) {
  Result<const Bundle *> state = stateOf(&embedded);
  if (!state)
    return state.error();
  return **state;
}

Status detail::launchEmbedded(nereid_bundle &bundle, std::string_view kernel, const Stream &stream,
                              const Bundle::GridChoice &grid,
                              std::initializer_list<Argument> arguments) {
  return launch(&bundle, kernel, stream, grid, arguments);
}

int nereid_bundle_open(nereid_bundle *bundle, const char *path) {
  if (!bundle || !path)
    return report(Error("the bundle or its path is null"));
  *bundle = {};
  Result<Bundle> loaded = Bundle::load(path);
  if (!loaded)
    return report(loaded.error());
  bundle->state = new Bundle(std::move(*loaded));
  return 0;
}

void nereid_bundle_close(nereid_bundle *bundle) {
  if (bundle)
    delete static_cast<Bundle *>(std::exchange(bundle->state, nullptr));
}

int nereid_bundle_preload(nereid_bundle *bundle, nereid_bundle_stream stream) {
  Result<const Bundle *> state = stateOf(bundle);
  if (!state)
    return report(state.error());
  Result<Device> device = deviceOf(stream);
  return report(device ? (*state)->preload(*device) : device.error());
}

int nereid_bundle_on_print(nereid_bundle *bundle, void (*handler)(const char *, void *),
                           void *context) {
  Result<const Bundle *> state = stateOf(bundle);
  if (!state)
    return report(state.error());
  (*state)->onPrint([=](std::string_view text) {
    if (handler)
      handler(std::string(text).c_str(), context);
  });
  return 0;
}

int nereid_bundle_launch(nereid_bundle *bundle, const char *kernel, nereid_bundle_stream stream,
                         nereid_bundle_grid grid, const nereid_bundle_value *arguments,
                         size_t count) {
  Result<Device> device = deviceOf(stream);
  if (!device)
    return report(device.error());
  ArgumentArena arena;
  Result<std::span<const Argument>> converted = arena.convert(arguments, count);
  if (!converted)
    return report(converted.error());
  auto sides = [&](const Bundle::Variant &variant) {
    nereid_bundle_variant wrapped{variant};
    if (grid.adjust)
      grid.adjust(grid.sides, &wrapped, grid.context);
    return Grid(grid.sides[0], grid.sides[1], grid.sides[2]);
  };
  return report(launch(bundle, kernel ? kernel : "", Stream::borrow(*device, stream.native), sides,
                       *converted));
}

int64_t nereid_bundle_constant(const nereid_bundle_variant *variant, const char *parameter) {
  return variant && parameter ? variant->variant.constant(parameter) : 0;
}

const char *nereid_bundle_error(void) { return lastError.c_str(); }
