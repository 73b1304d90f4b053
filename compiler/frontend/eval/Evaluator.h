// The partial evaluator. It runs Python on constants, and leaves tile ops for what depends on
// run-time values.
#pragma once

#include "compiler/common/Remark.h"
#include "compiler/frontend/eval/Program.h"
#include "runtime/KernelImage.h"
#include "runtime/Target.h"

#include <llvm/ADT/MapVector.h>

namespace nereid::frontend {

/// One running function, class body or module.
struct Frame {
  Mode mode = Mode::Host;
  Module *module = nullptr;
  const Function *function = nullptr;
  Frame *caller = nullptr;
  Position position;
  Variables locals{0};
  llvm::ArrayRef<Object> arguments;
  /// At the top of a module, where assignments go. `locals` are then those of comprehensions.
  Namespace *globals = nullptr;
  bool isClassBody = false;
  llvm::SmallVector<llvm::StringRef, 0> comprehended; ///< The variables of comprehensions.
  llvm::SmallVector<llvm::StringRef, 0> declaredGlobal;
  /// Annotated `tl.constexpr` with no value, so their next assignment keeps a constant.
  llvm::SmallVector<llvm::StringRef, 0> declaredConstant;
  unsigned tryDepth = 0; ///< The `try`s that could catch an exception, its callers' included.

  Object result;
  /// A run-time bool, while the function may already have returned `result`.
  Tensor returnedIf;

  /// Run-time branches and loops in progress. Inside them `journal` records the value that each
  /// assignment replaced, so that they can be undone and merged.
  unsigned regionDepth = 0;
  std::vector<std::pair<llvm::StringRef, Object>> journal;
  /// The region depth at which the innermost loop is being unrolled, unless it loops at run time.
  std::optional<unsigned> loopDepth;
  bool inRuntimeLoop = false;
  llvm::DenseMap<llvm::StringRef, Position> firstAssigned{0};

  mlir::LocationAttr callSite;
  mlir::LocationAttr location;
  Position locationOf;
};

struct Arguments {
  llvm::SmallVector<Object, 4> positional;
  llvm::SmallVector<std::pair<std::string, Object>, 2> keywords;
};

/// A failure is sticky: whatever fails records it and returns a null object, and whatever is given
/// a null object returns one.
class Evaluator final : public Reporter {
public:
  Evaluator(Program &program, const Target *target)
      : root{.module = &program.main()}, program(program), target(target) {}

  /// Without a builder only constants can be evaluated.
  void setBuilder(TensorBuilder *tensors) { builder = tensors; }
  TensorBuilder *tensors() const { return builder; }
  /// Null if there is none. What is being evaluated now depends on it.
  const Target *askTarget();
  /// The program of the innermost user code.
  Program &currentProgram();
  /// Whether that code is in the language of Triton 3.`minor` or a later one.
  bool follows(int64_t minor) { return currentProgram().options().tritonVersion.minor >= minor; }
  /// Places what follows, outside any function, at a position in `module`.
  void setSite(Module &module, Position position);

  // Diagnostics.cpp
  void reportError(const llvm::Twine &message) override { fail(message); }
  void reportWarning(const llvm::Twine &message) override {
    remark(Remark::Kind::Warning, message);
  }
  bool hasFailed() const override { return failure.has_value(); }
  mlir::Location currentLocation() override;
  Object fail(const llvm::Twine &message, llvm::StringRef exception = "");
  Object failHostOnly(const llvm::Twine &message);
  Object failLimit(const llvm::Twine &message);
  /// Fails as reading `name` does while it holds the unknown `value`. Only a global has the advice
  /// to define it.
  Object failUnknown(const Object &value, llvm::StringRef name = "", bool isGlobal = false);
  /// Fails if the value is unknown or forgotten.
  bool checkKnown(const Object &value);
  void remark(Remark::Kind kind, const llvm::Twine &message);
  /// Clears the failure, if there is one.
  Failure takeFailure();
  /// Accounts for work or memory; false past the limit.
  bool charge(uint64_t steps);
  bool checkLength(WideInt length);

  // Globals.cpp
  /// Null, with no failure, if the module has no such name.
  Object findGlobal(Module &module, llvm::StringRef name);
  /// The environment variable as a string, or None.
  Object findVariable(llvm::StringRef name);
  void setEnvironmentVariable(llvm::StringRef name, Object value);
  /// An attribute of a built-in module that is known to exist.
  Object prelude(llvm::StringRef module, llvm::StringRef name);
  /// Evaluates host code as if it stood at the end of `module`.
  Object evaluateIn(Module &module, const Expr &expr);
  /// Evaluates an expression that may name the built-in modules, such as `tl` and `enum`.
  Object evaluateText(const std::string &text);

  // Imports.cpp
  Object findModuleAttribute(Module &module, llvm::StringRef name);
  Object importModule(Module &importer, llvm::StringRef path);
  /// Runs an import statement of a function in `module`, and gives what it binds.
  Objects evaluateImport(Module &module, const Stmt &stmt);

  // Access.cpp
  /// Null, with no failure, if the object has no such attribute.
  Object findAttribute(const Object &object, llvm::StringRef name);
  Object getAttribute(const Object &object, llvm::StringRef name);
  Object getItem(const Object &object, const Object &index);
  bool setItem(const Object &object, const Object &index, Object value);
  bool setAttribute(const Object &object, llvm::StringRef name, Object value);
  /// Unless `inAnyOrder`, it fails on a set, whose order only running Python could give.
  std::optional<Objects> iterate(const Object &object, bool inAnyOrder = false);
  /// The index of `key` among a list's items or a dict's keys.
  std::optional<size_t> find(const Object &container, const Object &key);

  // Operators.cpp
  Object unary(Operator op, const Object &operand);
  Object binary(Operator op, const Object &lhs, const Object &rhs);
  /// Python's `bool` of a constant. Fails on a tensor.
  bool truth(const Object &object);
  bool equals(const Object &lhs, const Object &rhs);

  // Calls.cpp
  Object call(const Object &callee, Arguments arguments);
  /// Runs a function on one value for each of its parameters.
  Object invoke(const Function &function, const Objects &arguments);

  // Classes.cpp
  /// Adds a member to an enum. `value` may be `enum.auto()`. Gives the value that it gets.
  Object addMember(Class &type, llvm::StringRef name, Object value);

  // Aggregates.cpp
  Object makeAggregate(const Class &plain);

  // Iterators.cpp
  /// Marks a list that stands for an iterator or a view.
  Object makeLazy(const Object &list, Object::Lazy lazy);
  /// Host code is about to change a container, or if that is null, a variable.
  void noteChange(const Object &container);
  /// Of the program's innermost function, whatever it has called in the prelude.
  Mode userMode() const;
  bool inHostCode() const { return userMode() == Mode::Host; }

  // Structures.cpp
  using LeafMap = llvm::function_ref<Object(const Object &)>;
  /// Replaces whatever is not a tuple or list inside `object`. Lists become tuples.
  Object mapLeaves(const Object &object, LeafMap map);
  /// Turns numbers into tensors, as a plain assignment in a kernel does.
  Object materialize(const Object &object);
  /// A copy that host code cannot change, for kernel code to keep without the host lock.
  Object freeze(const Object &object);
  bool holdsTensor(const Object &object);

  std::vector<Remark> remarks;
  ModuleSet reads; ///< The modules whose globals have been looked up.
  bool dependsOnTarget = false;
  unsigned numWarps = 0;

private:
  enum class Flow : uint8_t { Next, Break, Continue, Return, Failed };

  /// Counts one level of recursion for as long as it lives; false past the limit.
  class Deeper {
  public:
    explicit Deeper(Evaluator &evaluator);
    ~Deeper() { --evaluator.depth; }
    explicit operator bool() const { return !evaluator.hasFailed(); }

  private:
    Evaluator &evaluator;
  };

  bool inKernel() const { return frame->mode == Mode::Kernel; }
  Flow flowOf(bool succeeded = true) const {
    return succeeded && !failure ? Flow::Next : Flow::Failed;
  }

  // Diagnostics.cpp
  Flow reject(const llvm::Twine &message, llvm::StringRef exception = "");
  Flow rejectAsHostOnly(const llvm::Twine &message);
  Frame &userFrame();
  Diagnostic here(const llvm::Twine &message);
  Object raise(Failure::Kind kind, const llvm::Twine &message, llvm::StringRef exception = "");
  void addNote(Position position, const llvm::Twine &message);
  void addCallNotes();
  Object undefined(Position position, const llvm::Twine &reason);

  // Globals.cpp
  Object readName(llvm::StringRef name);
  Object readGlobal(llvm::StringRef name);
  Object force(Object value, llvm::StringRef name, bool isGlobal = false);
  World &worldOf(const Module &module);
  /// The module's globals. It is run if this is the first that is asked of it.
  Namespace &enter(Module &module);
  void run(Module &module, Namespace &space);
  /// Null if there is none. It does not force the value, and knows nothing of defines.
  Object lookUp(Module &module, llvm::StringRef name);
  Object lookUpIn(const World &world, const Namespace &space, llvm::StringRef name) const;
  /// Assigns a variable from outside its module. A null value deletes it.
  void change(World &world, Namespace &space, llvm::StringRef name, Object value);
  void setGlobal(Module &module, llvm::StringRef name, Object value);
  std::vector<llvm::StringRef> namesOf(Module &module);
  Object evaluateDefine(Module &module, const std::string &text);
  /// For a value that kernel code takes from host code.
  Object handOver(const Object &value) { return builder ? freeze(value) : value; }

  // Imports.cpp
  Object forceImport(Import &import);
  Flow execImport(const Stmt &stmt);
  void tryImport(Import &import);
  void importAll(Import import);
  void runForEffects(Import &import, const Alias &alias, bool isFrom);

  // Effects.cpp
  class Effects;
  /// Goes on without `stmt`, or the rest of it: whatever it could change is unknown, for the reason
  /// that the current failure gives.
  void skip(const Stmt &stmt);
  /// The same for an expression, whose value is unknown.
  Object skip(const Expr &expr);
  /// In host code, what only running Python could give is unknown, and no failure.
  Object evalOrSkip(const Expr &expr);
  /// Hands a value to code that is not followed.
  void release(const Object &value, Failure cause);
  /// Any global of the module may have been assigned.
  void forgetGlobals(Module &module, const Object &unknown);

  // Expressions.cpp
  Object eval(const Expr &expr);
  Object dispatch(const Expr &expr);
  Object evalBinary(const Expr &expr);
  Object evalChain(const Expr &expr);
  Object evalLogical(const Expr &expr);
  /// `and` or `or` of two values that are not constants.
  Object combineLogically(bool isOr, const Object &lhs, const Object &rhs);
  /// For an `if`, where only the truth counts: `unknown or True` is true.
  Object evalTest(const Expr &expr);
  Object evalConditional(const Expr &expr);
  Object evalJoined(const Expr &expr);
  Object evalAccess(const Expr &expr);
  Object evalDisplay(const Expr &expr);
  bool addElement(const Object &container, const Expr &element);
  /// `iterable` is that of the first clause, if it has been evaluated.
  bool comprehend(const Object &container, const Expr &element, Exprs clauses,
                  Object iterable = {});

  // Access.cpp
  Object findMethod(const Object &object, const Class &type, llvm::StringRef name);
  Object indexTensor(Tensor tensor, const Object &index);
  bool checkOrder(const Object &object);
  Object findClassAttribute(const Object &type, llvm::StringRef name);
  Object slice(const Object &object, const Object &range);

  // Iterators.cpp
  void noteAssignment(llvm::StringRef name, const Object &value);
  void expire(const Object &lazy, const llvm::Twine &reason);

  // Operators.cpp
  Object binaryOnTensors(Operator op, const Object &lhs, const Object &rhs);
  Object binaryOnIntegers(Operator op, const Object &lhs, const Object &rhs);
  Object binaryOnFloats(Operator op, double lhs, double rhs);
  Object binaryOnCollections(Operator op, const Object &lhs, const Object &rhs);
  Object compare(Operator op, const Object &lhs, const Object &rhs);
  Object contains(const Object &container, const Object &item);

  // Calls.cpp
  Object evalCall(const Expr &expr);
  bool evalArguments(Exprs exprs, Arguments &arguments);
  std::optional<Objects> bind(const Function &function, Arguments arguments);

  // Definitions.cpp
  Object makeFunction(const FunctionDef &definition);
  Object decorate(const Object &function, const Expr &decorator);
  Flow execDef(const Stmt &stmt);
  std::shared_ptr<const Variables> capture(Suite body);

  // Classes.cpp
  Flow execClass(const Stmt &stmt);
  bool collectMembers(Class &type, const Stmt &stmt);
  Object instantiate(const Object &type, Arguments arguments);
  Object findMember(const Object &type, const Object &value);
  Object combineFlags(Operator op, const Object &lhs, const Object &rhs);

  // Aggregates.cpp
  Object construct(const std::shared_ptr<const Class> &type, Arguments arguments);
  /// An instance of a plain class that has `__enter__`.
  Object constructManager(const Class &plain, Arguments arguments);
  bool setField(const Object &instance, llvm::StringRef name, Object value);
  /// Runs a method that may assign to the instance's fields.
  Object callOpened(const Object &instance, llvm::StringRef method, Arguments arguments);
  /// An operator that an aggregate defines. A unary one has a null `rhs`.
  Object applyOverload(Operator op, const Object &lhs, const Object &rhs);
  Flow execKernelWith(const Stmt &stmt);

  // Statements.cpp
  Flow execSuite(Suite suite, bool endsFunction = false);
  Flow exec(const Stmt &stmt);
  Flow dispatch(const Stmt &stmt);
  Flow recover(const Stmt &stmt);
  Flow execExpression(const Expr &expr);
  Flow execAssign(const Stmt &stmt);
  /// What a plain assignment in a kernel stores in `target`.
  Object materializeFor(const Expr &target, const Object &value);
  Flow execUpdate(const Stmt &stmt);
  Flow execReturn(Object value);
  Flow execJump(const Stmt &stmt);
  Flow execIf(const Stmt &stmt);
  Flow execFor(const Stmt &stmt);
  Flow execWhile(const Stmt &stmt);
  Flow execScope(const Stmt &stmt);
  void erase(const Expr &target);
  bool assign(const Expr &target, const Object &value);
  bool unpack(const Expr &target, const Object &value);
  void setVariable(llvm::StringRef name, Object value);

  // Exceptions.cpp
  Flow execRaise(const Stmt &stmt);
  /// The body of a `try` or a `with`. If it may have raised, it fails unless that changes nothing.
  Flow execGuarded(const Stmt &stmt, bool mayCatch);
  Flow execTry(const Stmt &stmt);
  Flow execWith(const Stmt &stmt);
  /// Whether a handler for `types` takes the current failure. If only running Python could tell,
  /// the failure stops being an exception.
  bool catches(const Expr *types);

  // Structures.cpp
  using LeafMerge = llvm::function_ref<Object(const Object &, const Object &)>;
  /// Pairs the leaves of two values. Null, with no failure, if `merge` gives null or the tuples
  /// differ in length.
  Object zipLeaves(const Object &lhs, const Object &rhs, LeafMerge merge);

  // Branches.cpp
  struct Arm;
  class Merger;
  using Changes = llvm::SmallMapVector<llvm::StringRef, Object, 8>;
  /// Runs `body` into `block`, undoes its assignments and gives their final values.
  Changes runRegion(mlir::Block &block, llvm::function_ref<void()> body);
  Flow branch(Tensor condition, llvm::function_ref<Flow()> then,
              llvm::function_ref<Flow()> otherwise);
  Flow execUnlessReturned(Suite rest, bool endsFunction);
  Object choose(Tensor condition, const Expr &then, const Expr &otherwise);

  // Loops.cpp
  class Loop;
  Flow lowerFor(const Stmt &stmt, const Object &range);
  Flow lowerWhile(const Stmt &stmt);

  Frame root;
  Frame *frame = &root;
  Program &program;
  const Target *target;
  TensorBuilder *builder = nullptr;
  std::optional<Failure> failure;
  /// An unknown that a test has gone past, within the innermost `try`.
  Object mayHaveRaised;
  /// The module whose statements are running, if any.
  Module *running = nullptr;
  /// An import that was put off does not see the `World::changes` that were made meanwhile.
  struct {
    size_t begin = 0;
    size_t end = 0;
  } unseen;
  const void *opened = nullptr; ///< The instance of the innermost `callOpened`.
  Objects heldLazily; ///< The iterators and views in variables that are still as Python's would be.
  std::optional<uint64_t> generatorStart; ///< Of the innermost that is being computed.
  unsigned depth = 0;
  unsigned callDepth = 0;
  uint64_t steps = 0;
};

/// `; did you mean 'x'?` if one of `candidates` is close to `name`, or nothing.
std::string suggest(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> candidates);

} // namespace nereid::frontend
