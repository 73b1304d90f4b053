// Failures, limits and locations. Prelude code is hidden: all that it does is put at the user's
// call.
#include "compiler/frontend/Limits.h"
#include "compiler/frontend/eval/Evaluator.h"

using llvm::StringRef;
using llvm::Twine;

namespace nereid::frontend {
namespace {

constexpr size_t kMaxNotes = 10;

std::string listConstants(const Frame &frame) {
  std::string text;
  for (auto [parameter, value] :
       llvm::zip(frame.function->definition->parameters, frame.arguments)) {
    if (value.isTensor() || value.instanceOf())
      continue;
    text += (text.empty() ? "" : ", ") + parameter.name.str() + " = " + format(value);
  }
  return text.empty() ? "" : " with " + text;
}

/// The edit distance, except that swapping two neighbours, the commonest slip, is one edit.
unsigned countEdits(std::string name, StringRef candidate) {
  unsigned plain = candidate.edit_distance(name);
  size_t at = std::ranges::mismatch(name, candidate).in1 - name.begin();
  if (at + 1 >= name.size())
    return plain;
  std::swap(name[at], name[at + 1]);
  return std::min(plain, candidate.edit_distance(name) + 1);
}

mlir::Location locate(Frame &frame, mlir::MLIRContext *context) {
  if (frame.location && frame.locationOf == frame.position)
    return frame.location;
  Frame *caller = frame.caller;
  while (caller && caller->module->isPrelude())
    caller = caller->caller;
  if (!frame.callSite && caller && caller->function)
    frame.callSite = locate(*caller, context);
  frame.locationOf = frame.position;
  frame.location = mlir::FileLineColLoc::get(context, frame.module->file()->name(),
                                             frame.position.line, frame.position.column);
  if (frame.callSite)
    frame.location = mlir::CallSiteLoc::get(frame.location, frame.callSite);
  return frame.location;
}

} // namespace

Evaluator::Deeper::Deeper(Evaluator &evaluator) : evaluator(evaluator) {
  if (++evaluator.depth > kMaxEvaluationDepth)
    evaluator.failLimit("evaluation is nested more deeply than the limit of " +
                        Twine(kMaxEvaluationDepth));
  else if (isStackLow())
    evaluator.failLimit("evaluation is nested too deeply for this thread's stack");
  else
    evaluator.charge(1);
}

bool Evaluator::charge(uint64_t count) {
  steps += count;
  if (steps > kMaxEvaluationSteps)
    failLimit("compile-time evaluation takes more than the limit of " + Twine(kMaxEvaluationSteps) +
              " steps");
  return !failure;
}

bool Evaluator::checkLength(WideInt length) {
  if (length > static_cast<WideInt>(kMaxConstantLength))
    failLimit("this constant is longer than the limit of " + Twine(kMaxConstantLength) + " items");
  return !failure && charge(static_cast<uint64_t>(length));
}

Frame &Evaluator::userFrame() {
  Frame *user = frame;
  while (user->module->isPrelude() && user->caller)
    user = user->caller;
  return *user;
}

Program &Evaluator::currentProgram() {
  Program *owner = userFrame().module->program;
  return owner ? *owner : program;
}

void Evaluator::setSite(Module &module, Position position) {
  root.module = &module;
  root.position = position;
}

mlir::Location Evaluator::currentLocation() {
  return locate(userFrame(), builder->ir().getContext());
}

Diagnostic Evaluator::here(const Twine &message) {
  Frame &user = userFrame();
  return {user.module->file(), user.position, message.str()};
}

void Evaluator::addCallNotes() {
  for (Frame *callee = &userFrame(); callee->function && callee->caller;) {
    Frame *caller = callee->caller;
    while (caller->module->isPrelude() && caller->caller)
      caller = caller->caller;
    std::string constants = listConstants(*callee);
    std::string name = "in '" + callee->function->definition->name.str() + "'";
    if (caller == &root ? !constants.empty() : failure->diagnostics.size() < kMaxNotes)
      failure->diagnostics.push_back({caller->module->file(), caller->position,
                                      name + (caller == &root ? "" : ", called here") + constants});
    callee = caller;
  }
}

Object Evaluator::raise(Failure::Kind kind, const Twine &message, StringRef exception) {
  if (!failure) {
    failure = Failure{kind, exception, {here(message)}};
    addCallNotes();
  }
  return {};
}

Object Evaluator::fail(const Twine &message, StringRef exception) {
  return raise(Failure::Kind::Error, message, exception);
}

Object Evaluator::failHostOnly(const Twine &message) {
  return raise(Failure::Kind::HostOnly, message);
}

Object Evaluator::failLimit(const Twine &message) { return raise(Failure::Kind::Limit, message); }

Evaluator::Flow Evaluator::reject(const Twine &message, StringRef exception) {
  fail(message, exception);
  return Flow::Failed;
}

Evaluator::Flow Evaluator::rejectAsHostOnly(const Twine &message) {
  failHostOnly(message);
  return Flow::Failed;
}

Object Evaluator::failUnknown(const Object &value, StringRef name, bool isGlobal) {
  if (failure)
    return {};
  Failure cause = value.failure();
  cause.candidates.clear();
  std::vector<Diagnostic> &notes = cause.diagnostics;
  if (cause.kind == Failure::Kind::Undefined) {
    fail("'" + name + "' has no value here");
    failure->diagnostics.insert(failure->diagnostics.begin() + 1, notes.front());
    return {};
  }
  // A long chain keeps its two ends: the name that the user can give, and the root of the trouble.
  if (!name.empty() && notes.size() >= kMaxNotes)
    notes.erase(notes.begin() + kMaxNotes / 2);
  std::string advice = isGlobal ? "; pass it with -D " + name.str() + "=VALUE" : "";
  if (!name.empty() && cause.kind == Failure::Kind::HostOnly)
    notes.insert(notes.begin(), here("only running Python could give '" + name + "'" + advice));
  else if (!name.empty())
    notes.push_back(here("'" + name + "' is needed here"));
  cause.exception = "";
  failure = std::move(cause);
  if (inKernel())
    addCallNotes();
  return {};
}

bool Evaluator::checkKnown(const Object &value) {
  if (Object doubt = value.doubt())
    failUnknown(doubt, value.is(Object::Kind::Unknown) ? "" : typeNameOf(value));
  return !failure;
}

void Evaluator::addNote(Position position, const Twine &message) {
  if (failure && position.line != 0 && !frame->module->isPrelude())
    failure->diagnostics.insert(failure->diagnostics.begin() + 1,
                                {frame->module->file(), position, message.str()});
}

Failure Evaluator::takeFailure() {
  return std::exchange(failure, std::nullopt).value_or(Failure());
}

Object Evaluator::undefined(Position position, const Twine &reason) {
  return Object::unknown(
      {Failure::Kind::Undefined, "", {{frame->module->file(), position, reason.str()}}});
}

void Evaluator::remark(Remark::Kind kind, const Twine &message) {
  constexpr size_t kMaxRemarks = 1000;
  Diagnostic site = here(message);
  Remark added{kind, site.file->name(), site.position.line, site.position.column, site.message};
  auto isSame = [&](const Remark &known) {
    return known.line == added.line && known.file == added.file && known.message == added.message;
  };
  if (remarks.size() < kMaxRemarks && llvm::none_of(remarks, isSame))
    remarks.push_back(std::move(added));
}

std::string suggest(StringRef name, llvm::ArrayRef<StringRef> candidates) {
  constexpr size_t kLongestName = 64;
  unsigned least = std::max<size_t>(name.size() / 3, 1) + 1;
  StringRef best;
  for (StringRef candidate : candidates) {
    if (candidate == name || candidate.size() > kLongestName || name.size() > kLongestName ||
        (candidate.starts_with("_") && !name.starts_with("_")))
      continue;
    unsigned distance = countEdits(name.lower(), candidate.lower());
    if (distance >= name.size())
      continue;
    if (distance < least || (distance == least && !best.empty() && candidate < best)) {
      least = distance;
      best = candidate;
    }
  }
  return best.empty() ? "" : "; did you mean '" + best.str() + "'?";
}

} // namespace nereid::frontend
