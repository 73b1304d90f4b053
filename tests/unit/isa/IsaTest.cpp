#include "compiler/backend/Backend.h"
#include "compiler/codegen/scalar/Packing.h"
#include "tests/unit/isa/TestKernel.h"

#include <thread>

namespace nereid::codegen {
namespace {

using llvm::Value;

void accessEveryWay(TestKernel &kernel) {
  for (unsigned bytes : {1, 2, 4, 8, 16}) {
    llvm::Type *type = carrierType(bytes, kernel.context);
    for (auto cache : {tile::CacheHint::Normal, tile::CacheHint::BypassL1,
                       tile::CacheHint::EvictFirst, tile::CacheHint::EvictLast}) {
      GlobalAddress address{kernel.function->getArg(0), kernel.input(kernel.builder.getInt32Ty()),
                            8192 + 16, kernel.input(kernel.builder.getInt1Ty()), cache};
      kernel.isa->store(kernel.isa->load(type, address, kernel.input(type)), address);
      address.offset = nullptr;
      address.isVolatile = cache == tile::CacheHint::EvictLast;
      kernel.isa->store(kernel.isa->load(type, address, nullptr), address);
    }
  }
}

TEST(Isa, AccessesShufflesAndBarriersCompileForEveryTarget) {
  for (const Target &target : allTargets()) {
    TestKernel kernel(target);
    Isa &isa = *kernel.isa;
    accessEveryWay(kernel);
    Value *word = kernel.builder.CreateAdd(isa.threadId(), isa.blockId(2));
    for (unsigned mask = 0; mask < target.waveSize; ++mask)
      word = isa.shuffleXor(word, mask);
    Value *place =
        kernel.builder.CreateGEP(word->getType(), isa.sharedMemory(4096), isa.threadId());
    kernel.builder.CreateStore(isa.shuffleFrom(word, isa.uniform(word)), place);
    isa.syncWave();
    isa.barrier(0, 0, false);
    kernel.output(kernel.builder.CreateLoad(word->getType(), isa.sharedMemory(4096)));
    isa.barrier(0, 0, true);
    if (target.isNvidia())
      EXPECT_TRUE(compilesTo(kernel, {".reqntid 128", "ld.global.cg.v4.b32", ".extern .shared"}));
    else
      EXPECT_TRUE(compilesTo(kernel, {".amdhsa_code_object_version 5", "offen offset:16",
                                      ".group_segment_fixed_size: 4096",
                                      ".wavefront_size: " + std::to_string(target.waveSize)}));
  }
}

/// The assembly spells the gfx90a names with an underscore before the type from gfx942 on.
std::string shapeOf(const MatrixInstruction &row, const Target &target) {
  if (target.isNvidia())
    return row.name;
  return row.name.substr(
      0, row.name.find_first_not_of("0123456789", row.name.find('x', row.name.find('x') + 1) + 1));
}

void expectEachBitOnce(const Fragment &fragment, std::array<unsigned, 4> sides, unsigned waveSize) {
  EXPECT_EQ(1U << fragment.lanes.size(), waveSize);
  std::array<unsigned, 4> seen{};
  for (MatrixBit bit : llvm::concat<const MatrixBit>(fragment.lanes, fragment.slots))
    seen[bit.axis] += 1U << bit.index;
  for (auto axis : {MatrixBit::M, MatrixBit::N, MatrixBit::K})
    EXPECT_EQ(seen[axis], sides[axis] - 1);
}

TEST(Isa, EveryMatrixInstructionIsSelected) {
  for (const Target &target : allTargets()) {
    TestKernel kernel(target);
    mlir::Builder b(&kernel.types);
    llvm::SmallVector<mlir::Type> types{b.getF16Type(),
                                        b.getBF16Type(),
                                        b.getF32Type(),
                                        b.getF64Type(),
                                        b.getI8Type(),
                                        b.getType<mlir::Float8E4M3FNType>(),
                                        b.getType<mlir::Float8E5M2Type>(),
                                        b.getType<mlir::Float8E4M3FNUZType>(),
                                        b.getType<mlir::Float8E5M2FNUZType>()};
    std::vector<std::string> names;
    for (mlir::Type lhs : types) {
      mlir::Type sum = lhs.isInteger() ? b.getI32Type() : lhs.isF64() ? lhs : b.getF32Type();
      for (mlir::Type rhs : types) {
        for (const MatrixInstruction *row : findMatrixInstructions(target, lhs, rhs, true)) {
          SCOPED_TRACE(row->name);
          EXPECT_EQ(findMatrixInstruction(target, row->name), row);
          expectEachBitOnce(row->lhs, {0, row->m, 1, row->k}, target.waveSize);
          expectEachBitOnce(row->rhs, {0, 1, row->n, row->k}, target.waveSize);
          expectEachBitOnce(row->accumulator, {0, row->m, row->n, 1}, target.waveSize);
          Scalars a(1U << row->lhs.slots.size(), kernel.inputs(lhs, 1)[0]);
          Scalars c(1U << row->rhs.slots.size(), kernel.inputs(rhs, 1)[0]);
          Scalars d(1U << row->accumulator.slots.size(), kernel.inputs(sum, 1)[0]);
          kernel.output(kernel.isa->multiply(*row, a, c, d).back());
          names.push_back(shapeOf(*row, target));
        }
      }
    }
    EXPECT_GE(names.size(), 3U);
    EXPECT_TRUE(compilesTo(kernel, llvm::to_vector_of<llvm::StringRef>(names)));
  }
}

TEST(Isa, AForeignFp8HasNoMatrixInstruction) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  mlir::Type ocp = mlir::Float8E4M3FNType::get(&context);
  mlir::Type fnuz = mlir::Float8E4M3FNUZType::get(&context);
  EXPECT_TRUE(findMatrixInstructions(targetNamed("gfx942"), ocp, ocp, false).empty());
  EXPECT_FALSE(findMatrixInstructions(targetNamed("gfx942"), fnuz, fnuz, false).empty());
  EXPECT_TRUE(findMatrixInstructions(targetNamed("gfx950"), fnuz, fnuz, false).empty());
  EXPECT_TRUE(findMatrixInstructions(targetNamed("sm_80"), ocp, ocp, false).empty());
}

TEST(Isa, CopiesAndMatrixMovesAssemble) {
  TestKernel kernel(targetNamed("sm_90a"));
  NvidiaIsa &isa = kernel.nvidia();
  Value *shared = isa.sharedMemory(0);
  for (unsigned bytes : {4, 8, 16})
    isa.copyAsync(shared, {kernel.function->getArg(0), isa.threadId(), 32, isa.elect()}, bytes);
  isa.commitCopies();
  isa.waitCopies(0);
  for (unsigned count : {1, 2, 4})
    isa.storeMatrices(shared, isa.loadMatrices(shared, count, count == 2, 2), count == 4);
  EXPECT_TRUE(compilesTo(kernel, {"cp.async.cg", "ldmatrix.sync.aligned.m8n8.x2.trans.shared",
                                  "stmatrix.sync.aligned.m8n8.x4.trans.shared"}));
}

TEST(Isa, BulkCopiesAssemble) {
  TestKernel kernel(targetNamed("sm_90a"), 384, 168);
  NvidiaIsa &isa = kernel.nvidia();
  Value *shared = isa.sharedMemory(0);
  Value *map = kernel.function->getArg(1);
  Value *zero = kernel.builder.getInt32(0);
  isa.prefetchTensorMap(map);
  isa.initBarrier(shared, 1, isa.elect());
  isa.publishBarriers();
  isa.setRegisterLimit(40, false);
  isa.arriveExpecting(shared, 4096);
  isa.loadBulk(shared, shared, map, {zero, isa.blockId(0)});
  isa.waitBarrier(shared, zero);
  isa.waitBarrier(shared, isa.blockId(1));
  isa.arrive(shared, isa.elect());
  isa.barrier(0, 128, false);
  isa.fenceAsyncProxy(false);
  for (bool adds : {false, true})
    isa.storeBulk(shared, map, zero, adds, isa.elect());
  isa.arriveAfterCopies(shared);
  isa.awaitLaunch();
  isa.admitLaunch();
  isa.waitBulkReads(0);
  EXPECT_TRUE(compilesTo(kernel, {".maxnreg 168", "cvta.param", "setmaxnreg.dec"}));
}

TEST(Isa, GroupMultipliesAssembleForEveryType) {
  TestKernel kernel(targetNamed("sm_90a"));
  NvidiaIsa &isa = kernel.nvidia();
  mlir::Builder b(&kernel.types);
  for (mlir::Type type :
       std::initializer_list<mlir::Type>{b.getF16Type(), b.getBF16Type(), b.getF32Type(),
                                         b.getI8Type(), b.getType<mlir::Float8E5M2Type>()}) {
    Value *descriptor = kernel.input(kernel.builder.getInt64Ty());
    Value *sometimes = kernel.input(kernel.builder.getInt1Ty());
    GroupMultiply multiply{type,
                           type,
                           32,
                           descriptor,
                           kernel.inputs(b.getI32Type(), 4),
                           descriptor,
                           false,
                           true,
                           kernel.builder.getFalse()};
    isa.fenceGroup();
    Scalars sum = isa.multiplyGroup(multiply, {});
    multiply.accumulates = sometimes;
    sum = isa.multiplyGroup(multiply, sum);
    multiply.lhsDescriptor = nullptr;
    multiply.accumulates = kernel.builder.getTrue();
    sum = isa.multiplyGroup(multiply, sum);
    isa.commitGroup();
    kernel.output(isa.waitGroup(0, sum));
  }
  EXPECT_TRUE(compilesTo(kernel, {"m64n32k8.f32.tf32.tf32", "m64n32k32.s32.s8.s8"}));
}

TEST(Packing, PackingWhatWasUnpackedGivesTheSameValue) {
  TestKernel kernel(targetNamed("sm_80"));
  Builder &builder = kernel.builder;
  Value *carrier = kernel.input(carrierType(16, kernel.context));
  for (llvm::Type *element : std::initializer_list<llvm::Type *>{
           builder.getInt8Ty(), builder.getBFloatTy(), builder.getFloatTy(), builder.getDoubleTy()})
    EXPECT_EQ(pack(builder, unpack(builder, carrier, element), carrier->getType()), carrier);
}

TEST(Backend, ThreadsThatCompileAtOnceGetTheSameCodeObject) {
  std::array<std::string, 4> objects;
  std::vector<std::thread> threads;
  threads.reserve(objects.size());
  for (std::string &object : objects)
    threads.emplace_back([&object] {
      TestKernel kernel(targetNamed("gfx942"));
      kernel.output(kernel.isa->threadId());
      kernel.builder.CreateRetVoid();
      if (Result<std::string> code = backend::emitCode(*kernel.module, kernel.target))
        object = *code;
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_TRUE(objects[0].starts_with("\177ELF"));
  EXPECT_TRUE(llvm::all_equal(objects));
  // LLD has reset LLVM's flags by now.
  EXPECT_EQ(
      TestKernel(targetNamed("sm_86")).module->getDataLayout().getPointerSizeInBits(kSharedSpace),
      32U);
}

} // namespace
} // namespace nereid::codegen
