// Gives a target that only carries a precompiled header something to compile.
