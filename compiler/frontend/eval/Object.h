// The values that source code computes with: Python's constants, and run-time tensors.
#pragma once

#include "compiler/frontend/syntax/Ast.h"
#include "compiler/frontend/typing/TensorBuilder.h"

namespace nereid::frontend {

class Call;
class Object;
struct Class;
struct Failure;
struct Function;
struct Import;
struct Module;
struct Sequence;

using Objects = std::vector<Object>;

/// A cheap handle. It is null after a failure.
class Object {
public:
  enum class Kind : uint8_t {
    Null,
    None,
    Ellipsis,
    Bool,
    Int,
    Float,
    String,
    DType, ///< With a shape as its items, it is the `type` of a tile.
    Tensor,
    Tuple,  ///< With a class, it is an instance whose items are its fields.
    List,   ///< Also a set.
    Dict,   ///< The items are keys and values in turn.
    Slice,  ///< start, stop, step
    Range,  ///< start, stop, step, stages, whether a kernel unrolls it
    Method, ///< function, receiver
    Function,
    Class,
    Module,
    // Only a variable or a field holds one of these. Reading it does the import, or fails.
    Import,
    Unknown,
  };

  Object() = default;
  Object(Tensor tensor)
      : tag(tensor ? Kind::Tensor : Kind::Null), type(tensor.type),
        address(tensor.value.getImpl()) {}

  static Object none() { return Object(Kind::None); }
  static Object ellipsis() { return Object(Kind::Ellipsis); }
  static Object ofBool(bool value);
  static Object ofInt(WideInt value);
  static Object ofFloat(double value);
  static Object ofString(std::string value);
  static Object ofDType(DType type, ShapeRef shape = {});
  static Object ofItems(Kind kind, Objects items, std::shared_ptr<const Class> type = nullptr);
  static Object ofTuple(Objects items) { return ofItems(Kind::Tuple, std::move(items)); }
  static Object ofShape(ShapeRef shape);
  static Object ofFunction(Function function);
  static Object ofClass(Class type);
  static Object ofModule(Module &module);
  static Object ofImport(Import import);
  static Object unknown(Failure failure);

  Kind kind() const { return tag; }
  bool is(Kind kind) const { return tag == kind; }
  explicit operator bool() const { return tag != Kind::Null; }
  bool isNone() const { return is(Kind::None); }
  bool isTensor() const { return is(Kind::Tensor); }
  bool isInteger() const { return is(Kind::Int) || is(Kind::Bool); }
  bool isNumber() const { return isInteger() || is(Kind::Float); }
  bool isSequence() const { return is(Kind::Tuple) || is(Kind::List); }
  bool hasItems() const { return tag >= Kind::Tuple && tag <= Kind::Method; }

  WideInt integer() const { return whole; }
  double real() const { return is(Kind::Float) ? fraction : static_cast<double>(whole); }
  Literal literal() const;
  Operand operand() const { return isTensor() ? Operand(tensor()) : Operand(literal()); }
  const std::string &string() const { return as<std::string>(); }
  DType dtype() const { return type; }
  Tensor tensor() const;
  llvm::ArrayRef<Object> items() const;
  Objects &mutableItems() const;
  const Object &operator[](size_t index) const { return items()[index]; }
  /// Null unless this is an instance.
  const Class *instanceOf() const;
  /// A value of the same kind and class with other items.
  Object withItems(Objects items) const;
  const Function &function() const { return as<Function>(); }
  std::shared_ptr<const Class> asClass() const;
  Module &module() const { return *static_cast<Module *>(address); }
  Import &import() const { return as<Import>(); }
  const Failure &failure() const { return as<Failure>(); }

  /// Python's `is`, taking equal numbers and strings to be one object.
  bool isIdentical(const Object &other) const;
  /// The value under a string key of a dict, or null.
  Object lookup(llvm::StringRef key) const;

  /// It went through `tl.constexpr`, so a kernel may read it from a global.
  bool isConstexpr = false;

private:
  explicit Object(Kind kind, std::shared_ptr<void> payload = nullptr)
      : tag(kind), payload(std::move(payload)) {}
  template <class T>
  T &as() const {
    return *static_cast<T *>(payload.get());
  }

  Kind tag = Kind::Null;
  DType type;
  union {
    WideInt whole = 0;
    double fraction;
    void *address;
  };
  std::shared_ptr<void> payload;
};

using Variables = llvm::DenseMap<llvm::StringRef, Object>;

/// How the statements of a function run.
enum class Mode : uint8_t {
  Host,    ///< Plain Python on constants. What cannot be evaluated becomes unknown.
  Kernel,  ///< A jit function: assigned numbers become tensors, and `range` loops at run time.
  Library, ///< Plain Python that may handle tensors: a builtin.
};

using Native = Object (*)(Call &);

struct Function {
  const FunctionDef *definition = nullptr;
  Module *module = nullptr;
  Mode mode = Mode::Host;
  Native native = nullptr; ///< Runs in place of the body.
  Objects defaults;        ///< One for each parameter; null where it has none.
  /// A nested function's copy of the variables around it.
  std::shared_ptr<const Variables> captured;
  /// What `jit`, `autotune` and `heuristics` were given, as (name, dict), innermost first.
  std::vector<std::pair<std::string, Object>> decorations;
};

struct Class {
  llvm::StringRef name;
  Module *module = nullptr;
  Variables attributes{0};
  /// Only a record, such as a `NamedTuple`, can have instances.
  bool isRecord = false;
  std::vector<llvm::StringRef> fields;
  std::vector<llvm::StringRef> properties;
  std::vector<llvm::StringRef> classMethods;
  bool isEnum = false; ///< Its members are their plain values.
};

/// `from path import attribute`, or `import path` if there is no attribute.
struct Import {
  Module *importer;
  llvm::StringRef path;
  llvm::StringRef attribute;
  Module *found = nullptr;
  bool isActive = false;
};

struct Diagnostic {
  const SourceFile *file = nullptr;
  Position position;
  std::string message;
};

struct Failure {
  enum class Kind : uint8_t {
    Error,     ///< Python would raise `exception`, or the kernel is wrong.
    HostOnly,  ///< Only running Python could go on.
    Limit,     ///< Nothing recovers from this.
    Undefined, ///< Stands for a variable that run-time control flow left without a value.
  };
  Kind kind = Kind::Error;
  llvm::StringRef exception;
  std::vector<Diagnostic> diagnostics; ///< The error, then its notes.

  Error render() const;
};

/// `repr`, or `str` if not `quoted`. A tensor appears as its type. Long values are cut short.
std::string format(const Object &object, bool quoted = true);
/// For "expected ..., got ...": `the constant 3` or `a run-time int32[64]`.
std::string describe(const Object &object);
/// The name of the class that holds the object's methods, such as `int` or `tensor`.
llvm::StringRef typeNameOf(const Object &object);

} // namespace nereid::frontend
