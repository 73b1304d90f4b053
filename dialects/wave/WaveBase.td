#ifndef NEREID_WAVE_BASE
#define NEREID_WAVE_BASE

include "dialects/tile/TileBase.td"

def Wave_Dialect : Dialect {
  let name = "wave";
  let cppNamespace = "::nereid::wave";
  let summary = "A kernel placed on hardware: layouts, buffers, roles and asynchronous work";
  let description = [{
    A tile whose type has a `#wave.layout` is *placed*: it lives in registers. A tile without one
    is *free*: it is a function of indices and scalars, computed anew in the layout of each use.
    The ops of `tile`, `arith` and `scf` stay in use on both kinds.
  }];
  let dependentDialects = ["::nereid::tile::TileDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Wave_LayoutAttr : AttrDef<Wave_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element";
  let description = [{
    Entry `i` is what bit `i` of the lane's or wave's number adds to an element's row-major index:
    a power of two, or 0 if both halves hold copies. A thread holds all values of the other bits.
    Example: `#wave.layout<lanes = [1, 2, 4, 8, 16], waves = [32, 0]>`
  }];
  let parameters = (ins OptionalArrayRefParameter<"uint32_t">:$lanes,
                        OptionalArrayRefParameter<"uint32_t">:$waves);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Wave_PlanAttr : AttrDef<Wave_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "What the host works out at each launch";
  let description = [{
    A `LaunchPlan` of `runtime/KernelImage.h`. Everything names steps by their positions.

    ```mlir
    #wave.plan<steps = [argument 2, constant 64, rem 0 1, constant 0, at_most 2 3],
               guards = [4 "the rows fill whole tiles"], maps = [], arguments = [], grid = []>
    ```
  }];
  let parameters = (ins AttrParameter<"::nereid::LaunchPlan", "", "const ::nereid::LaunchPlan &">:$plan);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Wave_ResourcesAttr : AttrDef<Wave_Dialect, "Resources"> {
  let mnemonic = "resources";
  let summary = "What a block takes of a multiprocessor";
  let description = [{
    `waves` compute; other roles add their own. `shared` counts bytes. Each thread starts with
    `registers`, and `blocks` are meant to fit together; 0 leaves either open.
    Example: `#wave.resources<waves = 8, shared = 147584, registers = 168, blocks = 1>`
  }];
  let parameters = (ins "unsigned":$waves, "unsigned":$shared, "unsigned":$registers, "unsigned":$blocks);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Wave_BufferType : TypeDef<Wave_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a tile in a memory on the chip";
  let description = [{
    An element's offset, in elements, is the XOR of `offsets[i]` over the set bits `i` of its
    row-major index: `!wave.buffer<shared, tensor<2x2xf32>, [1, 3]>`. In tensor memory the matrix
    unit decides where each element is, so there are none: `!wave.buffer<tensor, tensor<64x8xf32>, []>`.

    A `pitch` adds padding: with `pitch 72`, each 64 elements of those offsets take the room of 72.
  }];
  let parameters = (ins "::nereid::wave::MemorySpace":$space, "::mlir::RankedTensorType":$tile,
                        OptionalArrayRefParameter<"uint32_t">:$offsets, "uint32_t":$pitch);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// For a tile, placed or not, or for one scalar.
    static BufferType inShared(::mlir::Type data, ::llvm::ArrayRef<uint32_t> offsets,
                               uint32_t pitch = 0);
    unsigned bytes() const;
  }];
}

def Wave_TokenType : TypeDef<Wave_Dialect, "Token"> {
  let mnemonic = "token";
  let summary = "asynchronous work that may still be in flight";
  let description = [{
    A product's token holds its result, which only `wave.await` takes out:
    `!wave.token<tensor<64x64xf32, #layout>>`. That of a group of copies is just `!wave.token`.
  }];
  let parameters = (ins OptionalParameter<"::mlir::RankedTensorType">:$tile);
  let assemblyFormat = "(`<` $tile^ `>`)?";
}

def Wave_ChannelType : TypeDef<Wave_Dialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "the barriers of a ring of slots";
}

class Wave_Op<string mnemonic, list<Trait> traits = []> : Op<Wave_Dialect, mnemonic, traits>;
defvar Wave_Reads = MemoryEffects<[MemRead]>;
defvar Wave_Orders = MemoryEffects<[MemRead, MemWrite]>;

#endif
