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
struct Symbol;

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
    List,   ///< Also a set: see `Order`.
    Dict,   ///< The items are keys and values in turn.
    Slice,  ///< start, stop, step
    Range,  ///< start, stop, step, stages, whether a kernel unrolls it
    Method, ///< function, receiver
    Function,
    Class,
    Module,
    Member, ///< Of an enum that mixes in no type. Those of an `IntEnum` are `Int`s, and so on.
    // Only a variable or a field holds one of these. Reading it looks inside, imports, or fails.
    Cell, ///< A variable that a host function shares with the functions that it defines.
    Import,
    Unknown,
    Symbol, ///< An integer that only a launch gives; see `Tracer`.
  };

  /// Python leaves the order of a set open, and so that of a list made from one.
  enum class Order : uint8_t { Known, Open, Set };

  /// What a list stands for, if Python would compute its items only as they are read.
  enum class Lazy : uint8_t { No, View, Iterator };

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
  static Object ofClass(std::shared_ptr<const Class> type);
  static Object ofModule(Module &module);
  /// A combination of flags has no `index`, and no name.
  static Object ofMember(std::shared_ptr<const Class> type, std::optional<size_t> index,
                         const Object &value);
  static Object ofCell(Object value);
  static Object ofImport(Import import);
  static Object ofSymbol(Symbol symbol);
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
  const std::string &string() const { return (member ? memberValue() : *this).as<std::string>(); }
  DType dtype() const { return type; }
  Tensor tensor() const;
  llvm::ArrayRef<Object> items() const;
  Objects &mutableItems() const;
  const Object &operator[](size_t index) const { return items()[index]; }
  /// Null unless this is an instance.
  const Class *instanceOf() const;
  /// Null unless this is a member of an enum.
  const Class *memberOf() const;
  /// Of an instance or a member.
  std::shared_ptr<const Class> classOf() const;
  const Object &memberName() const;
  const Object &memberValue() const;
  Order order() const;
  void setOrder(Order order) const;
  Lazy lazy() const;
  void setLazy(Lazy lazy) const;
  /// A list, a dict, or an instance that is not a tuple.
  bool isMutable() const;
  /// Whether it is such a value, and was made after `now` gave this.
  bool isMadeSince(uint64_t time) const;
  static uint64_t now();
  /// Null unless this is unknown, or has been forgotten. Then it is an unknown value.
  Object doubt() const;
  /// Makes the contents of a mutable value `unknown`, for all who refer to it.
  void forget(const Object &unknown) const;
  /// The same for all handles of one container, function, class or module.
  const void *identity() const { return is(Kind::Module) ? address : payload.get(); }
  /// A value of the same kind and class with other items.
  Object withItems(Objects items) const;
  const Function &function() const { return as<Function>(); }
  std::shared_ptr<const Class> asClass() const;
  Module &module() const { return *static_cast<Module *>(address); }
  Object &cell() const { return as<Object>(); }
  Import &import() const { return as<Import>(); }
  const Symbol &symbol() const { return as<Symbol>(); }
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
  bool member = false;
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
  /// The variables around a nested function: cells in host code, and elsewhere copies.
  std::shared_ptr<const Variables> captured;
  /// What `jit`, `autotune` and `heuristics` were given, as (name, dict), innermost first.
  std::vector<std::pair<std::string, Object>> decorations;
  Object memo; ///< Under `functools.cache`, a dict of its results.
};

struct Class {
  /// Whether it is, or derives from, the prelude's class of that name.
  bool derivesFrom(llvm::StringRef builtIn) const;
  /// A class that was described by a running program is the same as any that fits the description.
  bool isSameAs(const Class &other) const;
  /// Its own attribute, or else an inherited one, with the class that has it. If a base is unknown,
  /// so is what might come from it.
  std::pair<Object, const Class *> find(llvm::StringRef attribute) const;

  llvm::StringRef name;
  Module *module = nullptr;
  Objects bases;
  /// Host code may assign to them.
  mutable Variables attributes{0};
  /// Only a record, such as a `NamedTuple`, can have instances.
  bool isRecord = false;
  bool isTuple = false;
  std::vector<llvm::StringRef> fields; ///< Of a record, or the names of an enum's members.
  Objects values;                      ///< Of an enum's members.
  std::vector<llvm::StringRef> properties;
  std::vector<llvm::StringRef> classMethods;
  std::vector<llvm::StringRef> staticMethods;
  bool isEnum = false;
  /// Of `triton.aggregate`, or a context manager. Its instances may hold tensors, and only their
  /// methods look inside.
  bool isAggregate = false;
  enum class Holds : uint8_t { Anything, Constant, Tensor };
  std::vector<Holds> holds; ///< For each field of an aggregate.
  const Stmt *definition = nullptr;
  /// It was made by a call, such as `namedtuple(...)`, which may name the module that it is from.
  bool isDescribed = false;
  std::string origin;
  Objects texts; ///< Keeps the names of such a class alive.
};

inline bool isAggregate(const Object &object) {
  return object.instanceOf() && object.instanceOf()->isAggregate;
}

/// `from path import attribute`, or `import path` if there is no attribute.
struct Import {
  Module *importer;
  llvm::StringRef path;
  llvm::StringRef attribute;
  size_t moment = SIZE_MAX; ///< When the statement ran, in the importer's `World::changes`.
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
  Objects candidates;                  ///< What the value that is unknown might be or hold.

  Error render() const;
};

/// `repr`, or `str` if not `quoted`. A tensor appears as its type. Long values are cut short.
std::string format(const Object &object, bool quoted = true);
/// Whether `format` gives just what Python would.
bool isFormatExact(const Object &object);
/// For "expected ..., got ...": `the constant 3` or `a run-time int32[64]`.
std::string describe(const Object &object);
/// The name of the class that holds the object's methods, such as `int` or `tensor`.
llvm::StringRef typeNameOf(const Object &object);

} // namespace nereid::frontend
