"""Software pipelining: a loop's passes are overlapped, so that a new one starts every few cycles.

`body` turns the loop into a graph whose edges reach across passes, `modulo` gives each instruction a time,
`registers` unrolls the kernel until values no longer collide, and `expand` writes the code.

The iteration count is never worked out.
Every exit test stays, an iteration's stores and floating-point operations
wait for the test before them, and each copy of a test leaves through its own epilogue, which finishes the
passes that have begun.
"""
