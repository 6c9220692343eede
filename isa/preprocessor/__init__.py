"""The C preprocessor as GCC runs it on assembly, without a compiler.

`tokens` cuts the text up, `macros` expands it, `conditions` computes an `#if`, and `driver` runs the
directives.
"""
